// The profile, as page.cpp wrote it, and what all parts of the page share.
const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("profile").textContent);

const locations = profile.locations.map(([name, file, line, library, isInlined, isOwn]) => (
  { name, file, line, library, isInlined, isOwn }));
const sites = profile.sites.map(([own, frames]) => (
  { own: locations[own], frames: frames.map((frame) => locations[frame]), callers: [] }));

// Sites that share an allocation wrapper are told apart by the callers at which their stacks part.
function tellApart(alike, depth) {
  const byFrame = new Map();
  for (const site of alike) {
    site.outward ??= site.frames.slice(site.frames.indexOf(site.own)).filter((each) => each.isOwn || !site.own.isOwn);
    const frame = site.outward[depth];
    if (!byFrame.has(frame)) byFrame.set(frame, []);
    byFrame.get(frame).push(site);
  }
  for (const [frame, group] of byFrame) {
    if (!frame) continue;
    if (depth > 0 && byFrame.size > 1) for (const site of group) site.callers.push(frame);
    if (group.length > 1) tellApart(group, depth + 1);
  }
}
tellApart(sites, 0);

const readSample = ([time, live, cached, cap, pieces, idle, overhead]) =>
  ({ time, live, cached, cap, pieces, idle, overhead });

function readRow(row, folded) {
  const held = (at) => ({ bytes: row[at], count: row[at + 1] });
  const rest = { name: `(${plural(folded, "smaller site")})`, file: "", line: 0, library: "" };
  const site = sites[row[0]] ?? { own: rest, frames: [rest], callers: [] };
  return { site, peak: held(1), failure: held(3), leaked: held(5), allocated: held(7), growth: row[9] };
}

const readHolders = (view) => ({
  ...view,
  total: readRow(view.total, 0),
  rows: view.rows.map((row) => readRow(row, view.folded)),
});

const readMemory = (view) => ({
  ...readHolders(view),
  peak: readSample(view.peak),
  timeline: view.timeline.map(readSample),
  failures: view.failures.map(([when, asked, site, refuser, notOurs]) => (
    { ...readSample(when), asked, site: sites[site], refuser: ["The driver", "The cap", view.suballocator][refuser], notOurs })),
});

// Strings become text nodes. Nothing here parses HTML, and the page's policy forbids it.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("timeline").namespaceURI, tag), attributes, children);

const formatCount = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(4))} ${units[unit]}`;
}
const formatSize = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const formatRequest = (bytes) => (bytes === 0 ? "memory for a module, a context or a graph" : formatSize(bytes));
function formatTime(time) {
  if (time >= 3600e9) return `${Math.floor(time / 3600e9)} h ${Math.floor(time / 60e9) % 60} min`;
  if (time >= 120e9) return `${Math.floor(time / 60e9)} min ${Math.floor(time / 1e9) % 60} s`;
  return time === 0 ? "0 s" : scaled(time, 1000, ["ns", "\u00b5s", "ms", "s"]);
}
const formatMoment = (memory, time) =>
  `${formatTime(time)} (${new Date(memory.start + time / 1e6).toLocaleTimeString("en-GB")})`;

const sourceOf = ({ file, line }) => (file && line ? `${file}${file.startsWith("Cell ") ? ", line " : ":"}${line}` : file);
const shortSourceOf = (location) => sourceOf(location).split("/").pop();

// Each name is isolated, so that a right-to-left mark in it cannot reorder its neighbours.
const place = (location, source = shortSourceOf(location)) =>
  html("span", { class: "place" }, html("bdi", {}, location.name), " ", html("bdi", { class: "quiet" }, source));
const mostCallersShown = 3;
const shownFrames = ({ own, callers }) => [own, ...callers.slice(-mostCallersShown)];
const sitePlace = (site) => shownFrames(site).flatMap((frame) => [" from ", place(frame)]).slice(1);
const siteText = (site) => shownFrames(site).map((frame) => `${frame.name} ${shortSourceOf(frame)}`).join(" from ");

function showTip(event, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0";  // so that it is measured unwrapped
  const beside = (at, size, room) => `${at + size + 28 > room ? Math.max(at - size - 12, 0) : at + 12}px`;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = beside(event.clientX, width, innerWidth);
  tip.style.top = beside(event.clientY, height, innerHeight);
}

function hideTip() {
  byId("tip").hidden = true;
}
