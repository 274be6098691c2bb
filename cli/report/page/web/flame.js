// The stacks that held memory at one moment, as a tree whose widths are bytes.
const frameHeight = 22;
const narrowestFrame = 0.001;  // as a share of the graph

function flameTree(rows, moment) {
  const makeNode = (location, parent) => (
    { location, parent, depth: parent ? parent.depth + 1 : 0, bytes: 0, count: 0, children: new Map() });
  const root = makeNode({ name: "all", file: "", library: "" }, null);
  for (const row of rows.filter((each) => each[moment].bytes > 0)) {
    const own = row.site.frames.indexOf(row.site.own);
    let node = root;
    for (let next = row.site.frames.length - 1; ; next--) {
      node.bytes += row[moment].bytes;
      node.count += row[moment].count;
      if (next < 0) break;
      const location = row.site.frames[next];
      if (!node.children.has(location)) node.children.set(location, makeNode(location, node));
      node = node.children.get(location);
      node.leadsToOwnCode ||= next >= own;
    }
  }
  return root;
}

// A source file has one colour everywhere. The libraries that the user's code calls stay grey.
function hueOf({ file, library }) {
  return [...(file || library)].reduce((hue, letter) => (hue * 31 + letter.codePointAt(0)) % 359, 7);
}

function frameButton(node, root, left, width, zoomTo) {
  const { location } = node;
  const describe = (event) => showTip(event, [
    location.name,
    `${formatSize(node.bytes)} in ${plural(node.count, "allocation")}, ${(100 * node.bytes / root.bytes).toFixed(1)}%`,
    sourceOf(location),
    [location.library, location.isInlined && "inlined"].filter(Boolean).join(", "),
  ]);
  const label = [location.name, shortSourceOf(location), `(${formatSize(node.bytes)})`].filter(Boolean).join(" ");
  const button = html("button", {
    class: location.library && node.leadsToOwnCode ? "frame" : "frame plain",
    "aria-label": label,
    onclick: () => zoomTo(node),
    onpointermove: describe,
    onpointerleave: hideTip,
  }, width > 0.02 ? label : "");
  button.style.setProperty("--hue", hueOf(location));
  Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${node.depth * frameHeight}px` });
  return button;
}

function drawFlame(rows, moment) {
  const graph = byId("flame");
  const root = flameTree(rows, moment);

  function zoomTo(focus) {
    const frames = document.createDocumentFragment();
    for (let caller = focus.parent; caller; caller = caller.parent) {
      frames.prepend(frameButton(caller, root, 0, 1, zoomTo));
      frames.firstChild.classList.add("caller");
    }
    let deepest = 0;
    const add = (node, left) => {
      const width = node.bytes / focus.bytes;
      if (width < narrowestFrame) return;
      deepest = Math.max(deepest, node.depth);
      frames.append(frameButton(node, root, left, width, zoomTo));
      for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
        add(child, left);
        left += child.bytes / focus.bytes;
      }
    };
    add(focus, 0);
    const hadFocus = graph.contains(document.activeElement);
    graph.replaceChildren(frames);
    graph.style.height = `${(deepest + 1) * frameHeight}px`;
    if (hadFocus) graph.children[focus.depth].focus({ preventScroll: true });
    hideTip();
  }

  if (root.bytes > 0) {
    zoomTo(root);
  } else {
    graph.replaceChildren(html("span", { class: "quiet" }, "Nothing was held."));
    graph.style.height = "";
  }
  document.onkeydown = (event) => {
    if (event.key === "Escape" && root.bytes > 0) zoomTo(root);
  };
}
