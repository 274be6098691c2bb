// Puts the page together. A view is one process's use of one device, or a sum of such.
const memories = profile.memories.map(readMemory);
const severalProcesses = memories.some((memory) => memory.process !== memories[0].process);
for (const memory of memories) {
  memory.device = `${memory.api.toUpperCase()} ${memory.isHost ? "pinned host memory" : `device ${memory.index}`}`;
  memory.label = severalProcesses ? `${memory.process}, ${memory.device}` : memory.device;
  memory.parts = [memory];
  memory.cap = (memory.failures.at(-1) ?? memory.peak).cap;
}

const sums = profile.sums.map((sum) => {
  const parts = memories.filter((memory) => memory.isHost === sum.isHost);
  return {
    ...readHolders(sum),
    parts,
    label: sum.isHost ? "All pinned host memory" : `All ${formatCount(sum.count)} devices`,
    isFinished: parts.every((part) => part.isFinished),
    failures: [],
  };
});

let chosen = memories[0];
let chosenMoment = "peak";
let chosenRange = null;
const overviewOrder = {};

// What a killed process held is no leak.
function endTitleOf(view) {
  if (chosenRange || view.parts.some((part) => part.to < part.duration)) return "At the range's end";
  return view.isFinished ? "At exit" : "At the trace's end";
}

function drawOverview() {
  const columns = [
    textColumn("Memory", (view) => view.label, (view) => html("button", {}, view.label)),
    textColumn("Host", (view) => view.host ?? ""),
    sizeColumn("Peak", (view) => view.total.peak.bytes),
    sizeColumn("Cap", (view) => view.cap ?? 0),
    countColumn("Refusals", (view) => view.refusals),
    sizeColumn("At the end", (view) => view.total.leaked.bytes),
    countColumn("Allocations", (view) => view.total.allocated.count),
  ];
  const choose = (view, row) => {
    chosen = view;
    for (const each of row.parentNode.children) each.setAttribute("aria-current", each === row);
    drawChosen();
  };
  drawTable(byId("memories"), columns, [...sums, ...memories], overviewOrder, (view) => (
    { "aria-current": view === chosen, onclick: (event) => choose(view, event.currentTarget) }));
}

function drawFigures(view) {
  const { peak, leaked, allocated } = view.total;
  const figures = [
    ["Peak", formatSize(peak.bytes), view.peak ? `live, at ${formatMoment(view, view.peak.time)}` : "each at its own peak"],
    view.suballocator && [`Live ${view.pieceNoun}s then`, formatSize(view.peak.pieces),
                          `${formatSize(view.peak.idle)} idle, ${formatSize(view.peak.live - view.peak.pieces)} outside ${view.suballocator}`],
    view.total.growth > 0 && ["Grew", `${formatSize(view.total.growth)}/min`, view.fullAt ? `full at ${formatMoment(view, view.fullAt)}` : ""],
    view.peak && ["Cap", view.cap === null ? "none" : formatSize(view.cap), `of ${formatSize(view.deviceBytes)}`],
    view.peakSpilled > 0 && ["Spilled", formatSize(view.peakSpilled), "at most, in host memory"],
    ["Refusals", formatCount(view.refusals), view.failures.length ? `first at ${formatTime(view.failures[0].time)}` : ""],
    [endTitleOf(view), formatSize(leaked.bytes), `in ${plural(leaked.count, "allocation")}`],
    ["Allocations", formatCount(allocated.count), `${formatSize(allocated.bytes)} in all`],
  ];
  byId("figures").replaceChildren(...figures.filter(Boolean).map(([title, value, remark]) =>
    html("div", {}, html("dt", {}, title), html("dd", {}, value), html("dd", {}, remark))));
}

function describeFailure(view) {
  const last = view.failures.at(-1);
  if (!last) return [];
  const isByDriver = last.refuser === "The driver" && last.notOurs !== null;
  return [
    html("strong", {}, view.hasRecovered ? "Recovered from a refusal: " : "Out of memory: "),
    ...sitePlace(last.site),
    ` asked for ${formatRequest(last.asked)} at ${formatMoment(view, last.time)}, with ${formatSize(last.live)} live.`,
    ` ${last.refuser} refused it.`,
    isByDriver ? ` ${formatSize(last.notOurs)} of the device was not this process's.` : "",
    view.verdict && ` The cause was ${view.verdict}.`,
  ];
}

function drawMoment(view) {
  const moments = {
    peak: "At the peak",
    ...(view.total.failure.count > 0 && { failure: "At the last refusal" }),
    leaked: endTitleOf(view),
  };
  if (!(chosenMoment in moments)) chosenMoment = "peak";
  const buttons = Object.entries(moments).map(([moment, title]) => {
    const onclick = ({ target }) => {
      chosenMoment = moment;
      for (const button of buttons) button.setAttribute("aria-pressed", button === target);
      drawFlame(view.rows, moment);
    };
    return html("button", { "aria-pressed": moment === chosenMoment, onclick }, title);
  });
  byId("moments").replaceChildren(...buttons);
  drawFlame(view.rows, chosenMoment);
}

function drawRange(range) {
  chosenRange = range;
  const [first] = chosen.parts;
  byId("range").textContent = range
    ? `From ${formatMoment(first, Math.round(range.from))} to ${formatMoment(first, Math.round(range.to))}. Click the chart for the whole run`
    : "Drag over the chart to choose a range";
  const holders = holdersInRange(chosen, range);
  drawTimeline(chosen.parts, range, drawRange);
  drawMoment(holders);
  drawSites(holders, endTitleOf(chosen));
  byId("filter").oninput = () => drawSites(holders, endTitleOf(chosen));
}

function drawChosen() {
  const view = chosen;
  byId("command").textContent = view.command ?? profile.command;
  const subject = view.peak ? [view.device, view.name, view.process, view.host, `ran ${formatTime(view.duration)}`] : [view.label];
  byId("subject").replaceChildren(...subject.filter(Boolean).flatMap((part) => [" \u00b7 ", html("bdi", {}, part)]).slice(1));
  byId("failure").replaceChildren(...describeFailure(view));
  byId("failure").classList.toggle("recovered", Boolean(view.hasRecovered));
  drawSpills(view.spills);
  drawPhases(view.phases);
  drawRange(null);
  drawFigures(view);
}

document.title = `vramshim: ${profile.command}`;
byId("command").textContent = profile.command;
byId("notes").append(...profile.notes.map((note) => html("li", {}, note)));
if (chosen) {
  document.querySelector("main").hidden = false;
  byId("overview").hidden = memories.length === 1 && sums.length === 0;
  onresize = () => drawTimeline(chosen.parts, chosenRange, drawRange);
  drawOverview();
  drawChosen();
} else {
  byId("subject").textContent = "The program asked for no GPU memory.";
}
