// Live memory in bands by site, and cached memory, against the cap. Several memories are drawn as
// one line each.
const margin = { left: 70, right: 16, top: 14, bottom: 22 };

function ticks(most, step) {
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}
const sizeTicks = (most) => ticks(most, 2 ** Math.max(Math.ceil(Math.log2(most / 6)), 0));

function timeTicks(start, end, room) {
  const least = Math.max((end - start) / room, 1);
  const unit = least > 1800e9 ? 3600e9 : least > 30e9 ? 60e9 : 1;
  const decade = unit * 10 ** Math.max(Math.floor(Math.log10(least / unit)), 0);
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const first = Math.ceil(start / step) * step;
  return ticks(end - first, step).map((time) => first + time);
}

// Any number of them stay apart, by the golden angle.
const colourOf = (index) => `hsl(${(215 + index * 137.5) % 360} 62% 52%)`;
function coloured(node, index) {
  node.style.setProperty("--colour", colourOf(index));
  return node;
}

const charged = (sample) => sample.live + sample.idle + sample.cached + sample.overhead;
const hasOverhead = (memory) => memory.timeline.some((sample) => sample.overhead > 0);

function timelineScales(memories) {
  const { width, height } = byId("timeline").getBoundingClientRect();
  const samples = memories.flatMap((memory) => [...memory.timeline, ...memory.failures, memory.peak]);
  const held = largest(samples.map(charged));
  const cap = largest(samples.map((sample) => sample.cap ?? 0));
  const asked = largest(samples.map((sample) => sample.asked ?? 0));
  // A cap far above all use would flatten the picture.
  const showsCap = cap > 0 && cap <= 4 * (held + asked);
  const top = Math.max(held, showsCap ? cap : 0, 1) * 1.08;
  const end = Math.max(largest([...samples.map((sample) => sample.time), ...memories.map((memory) => memory.to)]), 1);
  const start = Math.min(...memories.map((memory) => memory.from), end - 1);
  const across = Math.max(width - margin.left - margin.right, 1);
  return {
    top, start, end, cap, showsCap, across,
    x: (time) => margin.left + ((time - start) / (end - start)) * across,
    y: (bytes) => height - margin.bottom - (bytes / top) * (height - margin.top - margin.bottom),
  };
}

// A sample holds until the next. Each is drawn at least a pixel wide, or a brief peak would vanish.
function steps(memory, { x, y }, level) {
  return memory.timeline.map((sample, index) => {
    const until = memory.timeline[index + 1]?.time ?? Math.max(memory.to, sample.time);
    return { from: x(sample.time), to: x(until), y: y(level(sample)), sample };
  });
}
const stepArea = (parts, floor) =>
  parts.map(({ from, to, y }) => `M${Math.floor(from)},${floor}V${y}H${Math.floor(to) + 1}V${floor}Z`).join("");
const stepLine = (parts) => parts.map(({ from, to, y }, index) => `${index ? "L" : "M"}${from},${y}H${to}`).join("");

function timelineAxes({ x, y, top, start, end, across }) {
  return [
    ...sizeTicks(top).flatMap((bytes) => [
      svg("line", { class: "grid", x1: x(start), x2: x(end), y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: x(start) - 8, y: y(bytes) + 4, "text-anchor": "end" }, formatSize(bytes)),
    ]),
    ...timeTicks(start, end, Math.max(across / 110, 1)).map((time) =>
      svg("text", { x: x(time), y: y(0) + 17, "text-anchor": x(end) - x(time) < 16 ? "end" : "middle" }, formatTime(time))),
  ];
}

// The largest lies lowest, so each is drawn up to the sum of itself and those before it.
function bandPaths(memory, scales) {
  const { names, bytesAt } = memory.bands ??= bandsOf(memory);
  const heights = new Map(memory.timeline.map((sample) => [sample, bytesAt(sample)]));
  return names.map((_, band) => {
    const top = (sample) => heights.get(sample).slice(0, band + 1).reduce((sum, bytes) => sum + bytes);
    return coloured(svg("path", { class: "band", d: stepArea(steps(memory, scales, top), scales.y(0)) }), band);
  }).reverse();
}

function timelineMarks(memory, scales, isAlone, index) {
  const { x, y, top } = scales;
  const path = (name, d) => svg("path", { class: name, d });
  const live = steps(memory, scales, (sample) => sample.live);
  const held = steps(memory, scales, (sample) => sample.live + sample.idle + sample.cached);
  const withOverhead = hasOverhead(memory) ? steps(memory, scales, charged) : [];
  const withIdle = memory.suballocator ? steps(memory, scales, (sample) => sample.live + sample.idle) : [];
  const caps = steps(memory, scales, (sample) => sample.cap).filter(({ sample }) => sample.cap !== null);
  return [
    ...(isAlone ? [path("overhead", stepArea(withOverhead, y(0))),
                   path("cached", stepArea(held, y(0))), path("idle", stepArea(withIdle, y(0))),
                   path("live", stepArea(live, y(0))), ...bandPaths(memory, scales)]
                : [coloured(path("one-of-many", stepLine(live)), index)]),
    ...(scales.showsCap ? [path("cap", stepLine(caps))] : []),
    ...memory.failures.map((failure) => path("refusal", `M${x(failure.time)},${y(failure.live)}V${y(top)}l-4,-8h8l-4,8`)),
    svg("circle", { class: "peak", cx: x(memory.peak.time), cy: y(memory.peak.live), r: 3.5 }),
  ];
}

function describeMoment(memories, time, scales) {
  const lines = [`At ${formatMoment(memories[0], Math.round(time))}`];
  for (const memory of memories.slice(0, 8)) {
    const sample = memory.timeline.findLast((each) => each.time <= time) ?? { live: 0, idle: 0, cached: 0 };
    const who = memories.length > 1 ? `${memory.label}: ` : "";
    const idle = memory.suballocator ? `${formatSize(sample.idle)} idle in ${memory.suballocator}, ` : "";
    const overhead = sample.overhead > 0 ? `, ${formatSize(sample.overhead)} of overhead` : "";
    lines.push(`${who}${formatSize(sample.live)} live, ${idle}${formatSize(sample.cached)} cached${overhead}`);
    const refusal = memory.failures.findLast((each) => Math.abs(scales.x(each.time) - scales.x(time)) < 6);
    if (refusal) lines.push(`Refused ${formatRequest(refusal.asked)} in ${siteText(refusal.site)}`);
  }
  return lines;
}

// `choose` is given the range that the user drags over, or null for a click.
function drawTimeline(memories, range, choose) {
  const chart = byId("timeline");
  const scales = timelineScales(memories);
  const isAlone = memories.length === 1;
  const cursor = svg("path", { class: "cursor" });
  const chosenPart = svg("path", { class: "range" });
  const showRange = ({ from, to }) =>
    chosenPart.setAttribute("d", `M${scales.x(from)},${scales.y(0)}V${scales.y(scales.top)}H${scales.x(to)}V${scales.y(0)}Z`);
  if (range) showRange(range);
  chart.replaceChildren(
    ...timelineAxes(scales),
    ...memories.map((memory, index) => svg("g", {}, ...timelineMarks(memory, scales, isAlone, index))),
    chosenPart, cursor);

  const timeAt = (event) => {
    const share = (event.clientX - chart.getBoundingClientRect().left - margin.left) / scales.across;
    return scales.start + Math.min(Math.max(share, 0), 1) * (scales.end - scales.start);
  };
  let pressedAt = null;
  const draggedTo = (time) => ({ from: Math.min(pressedAt, time), to: Math.max(pressedAt, time) });
  chart.onpointerdown = (event) => {
    pressedAt = timeAt(event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointerup = (event) => {
    if (pressedAt === null) return;
    const dragged = draggedTo(timeAt(event));
    choose(scales.x(dragged.to) - scales.x(dragged.from) > 3 ? dragged : null);
  };
  chart.onpointermove = (event) => {
    const time = timeAt(event);
    if (pressedAt !== null) showRange(draggedTo(time));
    cursor.setAttribute("d", `M${scales.x(time)},${scales.y(0)}V${scales.y(scales.top)}`);
    showTip(event, describeMoment(memories, time, scales));
  };
  chart.onpointerleave = () => {
    cursor.removeAttribute("d");
    hideTip();
  };

  const legend = [
    isAlone && ["live", memories[0].bands.names.length ? "other sites" : "live"],
    isAlone && memories[0].suballocator && ["idle", `idle in ${memories[0].suballocator}`],
    isAlone && ["cached", "cached"],
    isAlone && hasOverhead(memories[0]) && ["overhead", "overhead"],
    scales.cap > 0 && ["cap", scales.showsCap ? "cap" : `cap of ${formatSize(scales.cap)}, far above`],
    ["peak", "peak"],
    memories.some((memory) => memory.refusals > 0) && ["refusal", "refusal"],
  ];
  byId("legend").replaceChildren(...legend.filter(Boolean).map(([name, text]) => html("span", { class: name }, text)));
  const names = isAlone ? memories[0].bands.names : memories.slice(0, 64).map((memory) => memory.label);
  byId("colours").replaceChildren(...names.map((name, index) => coloured(html("span", {}, html("bdi", {}, name)), index)));
}
