// Live and cached memory against the cap. Several memories are drawn as one line each.
const margin = { left: 70, right: 16, top: 14, bottom: 22 };

function ticks(most, step) {
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}
const sizeTicks = (most) => ticks(most, 2 ** Math.max(Math.ceil(Math.log2(most / 6)), 0));

function timeTicks(most, room) {
  const least = Math.max(most / room, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  return ticks(most, decade * [1, 2, 5, 10].find((factor) => factor * decade >= least));
}

function timelineScales(memories) {
  const { width, height } = byId("timeline").getBoundingClientRect();
  const samples = memories.flatMap((memory) => [...memory.timeline, ...memory.failures, memory.peak]);
  const held = largest(samples.map((sample) => sample.live + sample.cached));
  const cap = largest(samples.map((sample) => sample.cap ?? 0));
  const asked = largest(samples.map((sample) => sample.asked ?? 0));
  // A cap far above all use would flatten the picture.
  const showsCap = cap > 0 && cap <= 4 * (held + asked);
  const top = Math.max(held, showsCap ? cap : 0, 1) * 1.08;
  const end = Math.max(largest([...samples.map((sample) => sample.time), ...memories.map((memory) => memory.duration)]), 1);
  const across = Math.max(width - margin.left - margin.right, 1);
  return {
    top, end, cap, showsCap, across,
    x: (time) => margin.left + (time / end) * across,
    y: (bytes) => height - margin.bottom - (bytes / top) * (height - margin.top - margin.bottom),
  };
}

// A sample holds until the next. Each is drawn at least a pixel wide, or a brief peak would vanish.
function steps(memory, { x, y }, level) {
  return memory.timeline.map((sample, index) => {
    const until = memory.timeline[index + 1]?.time ?? Math.max(memory.duration, sample.time);
    return { from: x(sample.time), to: x(until), y: y(level(sample)), sample };
  });
}
const stepArea = (parts, floor) =>
  parts.map(({ from, to, y }) => `M${Math.floor(from)},${floor}V${y}H${Math.floor(to) + 1}V${floor}Z`).join("");
const stepLine = (parts) => parts.map(({ from, to, y }, index) => `${index ? "L" : "M"}${from},${y}H${to}`).join("");

function timelineAxes({ x, y, top, end, across }) {
  return [
    ...sizeTicks(top).flatMap((bytes) => [
      svg("line", { class: "grid", x1: x(0), x2: x(end), y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: x(0) - 8, y: y(bytes) + 4, "text-anchor": "end" }, formatSize(bytes)),
    ]),
    ...timeTicks(end, Math.max(across / 110, 1)).map((time) =>
      svg("text", { x: x(time), y: y(0) + 17, "text-anchor": x(end) - x(time) < 16 ? "end" : "middle" }, formatTime(time))),
  ];
}

function timelineMarks(memory, scales, isAlone) {
  const { x, y, top } = scales;
  const path = (name, d) => svg("path", { class: name, d });
  const live = steps(memory, scales, (sample) => sample.live);
  const held = steps(memory, scales, (sample) => sample.live + sample.cached);
  const caps = steps(memory, scales, (sample) => sample.cap).filter(({ sample }) => sample.cap !== null);
  return [
    ...(isAlone ? [path("cached", stepArea(held, y(0))), path("live", stepArea(live, y(0)))]
                : [path("one-of-many", stepLine(live))]),
    ...(scales.showsCap ? [path("cap", stepLine(caps))] : []),
    ...memory.failures.map((failure) => path("refusal", `M${x(failure.time)},${y(failure.live)}V${y(top)}l-4,-8h8l-4,8`)),
    svg("circle", { class: "peak", cx: x(memory.peak.time), cy: y(memory.peak.live), r: 3.5 }),
  ];
}

function describeMoment(memories, time, scales) {
  const lines = [`At ${formatTime(Math.round(time))}`];
  for (const memory of memories.slice(0, 8)) {
    const sample = memory.timeline.findLast((each) => each.time <= time) ?? { live: 0, cached: 0 };
    const who = memories.length > 1 ? `${memory.label}: ` : "";
    lines.push(`${who}${formatSize(sample.live)} live, ${formatSize(sample.cached)} cached`);
    const refusal = memory.failures.findLast((each) => Math.abs(scales.x(each.time) - scales.x(time)) < 6);
    if (refusal) lines.push(`Refused ${formatRequest(refusal.asked)} in ${siteText(refusal.site)}`);
  }
  return lines;
}

function drawTimeline(memories) {
  const chart = byId("timeline");
  const scales = timelineScales(memories);
  const isAlone = memories.length === 1;
  const cursor = svg("path", { class: "cursor" });
  chart.replaceChildren(
    ...timelineAxes(scales),
    ...memories.map((memory) => svg("g", {}, ...timelineMarks(memory, scales, isAlone))),
    cursor);

  chart.onpointermove = (event) => {
    const share = (event.clientX - chart.getBoundingClientRect().left - margin.left) / scales.across;
    const time = Math.min(Math.max(share, 0), 1) * scales.end;
    cursor.setAttribute("d", `M${scales.x(time)},${scales.y(0)}V${scales.y(scales.top)}`);
    showTip(event, describeMoment(memories, time, scales));
  };
  chart.onpointerleave = () => {
    cursor.removeAttribute("d");
    hideTip();
  };

  const legend = [
    ["live", isAlone ? "live" : "live, on each"],
    isAlone && ["cached", "cached"],
    scales.cap > 0 && ["cap", scales.showsCap ? "cap" : `cap of ${formatSize(scales.cap)}, far above`],
    ["peak", "peak"],
    memories.some((memory) => memory.refusals > 0) && ["refusal", "refusal"],
  ];
  byId("legend").replaceChildren(...legend.filter(Boolean).map(([name, text]) => html("span", { class: name }, text)));
}
