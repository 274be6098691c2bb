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
const overviewOrder = {};

// What a killed process held is no leak.
const endTitleOf = (view) => (view.isFinished ? "At exit" : "At the trace's end");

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
    ["Peak", formatSize(peak.bytes), view.peak ? `live, at ${formatTime(view.peak.time)}` : "each at its own peak"],
    view.peak && ["Cap", view.cap === null ? "none" : formatSize(view.cap), `of ${formatSize(view.deviceBytes)}`],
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
  const others = last.notOurs === null ? "" : ` ${formatSize(last.notOurs)} of the device was not this process's.`;
  return [
    html("strong", {}, `${view.refusals > 1 ? "Last refusal" : "Out of memory"}: `),
    ...sitePlace(last.site),
    ` asked for ${formatRequest(last.asked)} at ${formatTime(last.time)}, with ${formatSize(last.live)} live.`,
    last.byCap ? " The cap refused it." : ` The driver refused it.${others}`,
  ];
}

function drawMoment(view) {
  const moments = {
    peak: "At the peak",
    ...(view.refusals > 0 && { failure: "At the last refusal" }),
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

function drawChosen() {
  const view = chosen;
  byId("command").textContent = view.command ?? profile.command;
  const subject = view.peak ? [view.device, view.name, view.process, view.host, `ran ${formatTime(view.duration)}`] : [view.label];
  byId("subject").replaceChildren(...subject.filter(Boolean).flatMap((part) => [" \u00b7 ", html("bdi", {}, part)]).slice(1));
  byId("failure").replaceChildren(...describeFailure(view));
  drawFigures(view);
  drawTimeline(view.parts);
  drawMoment(view);
  drawSites(view, endTitleOf(view));
}

document.title = `vramshim: ${profile.command}`;
byId("command").textContent = profile.command;
byId("notes").append(...profile.notes.map((note) => html("li", {}, note)));
if (chosen) {
  document.querySelector("main").hidden = false;
  byId("overview").hidden = memories.length === 1 && sums.length === 0;
  byId("filter").oninput = () => drawSites(chosen, endTitleOf(chosen));
  onresize = () => drawTimeline(chosen.parts);
  drawOverview();
  drawChosen();
} else {
  byId("subject").textContent = "The program asked for no GPU memory.";
}
