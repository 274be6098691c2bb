// Tables that sort by any column. A column has a title and a value, and perhaps its own `cell`.
const textColumn = (title, value, cell = value) => ({ title, value, cell, isText: true });
const sizeColumn = (title, value) => ({ title, value, format: formatSize });
const countColumn = (title, value) => ({ title, value, format: formatCount });

function tableCell(column, row, mostOfSorted) {
  if (column.isText) return html("td", { class: "text" }, column.cell(row));
  const value = column.value(row);
  if (!value) return html("td", { class: "quiet" }, "\u2013");
  const cell = html("td", { class: mostOfSorted ? "bar" : null }, column.format(value));
  if (mostOfSorted) cell.style.setProperty("--share", value / mostOfSorted);
  return cell;
}

// `order` is {title, descending}, and is kept up to date. With no such column, rows stay as given.
function drawTable(table, columns, rows, order, attributesOf = () => ({})) {
  const sorted = columns.find((column) => column.title === order.title);
  const compare = (a, b) => (sorted.isText ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const sign = order.descending ? -1 : 1;
  const inOrder = sorted ? [...rows].sort((a, b) => sign * compare(sorted.value(a), sorted.value(b))) : rows;
  const most = sorted && !sorted.isText ? largest(rows.map(sorted.value)) : 0;

  const heading = (column, index) => {
    const onclick = () => {
      order.descending = column === sorted ? !order.descending : !column.isText;
      order.title = column.title;
      drawTable(table, columns, rows, order, attributesOf);
      table.querySelectorAll("th button")[index].focus({ preventScroll: true });
    };
    const direction = order.descending ? "descending" : "ascending";
    return html("th", { class: column.isText ? "text" : null, "aria-sort": column === sorted ? direction : null },
                html("button", { onclick }, column.title));
  };
  const line = (row) =>
    html("tr", attributesOf(row), ...columns.map((column) => tableCell(column, row, column === sorted ? most : 0)));
  table.replaceChildren(html("thead", {}, html("tr", {}, ...columns.map(heading))), html("tbody", {}, ...inOrder.map(line)));
}

// Its stack is built when it is first opened: there may be thousands.
function siteCell({ site }) {
  const step = (frame) => html("li", {}, place(frame, sourceOf(frame) || frame.library), frame.isInlined ? " (inlined)" : "");
  const ontoggle = ({ target }) => {
    if (target.children.length === 1) target.append(html("ol", {}, ...site.frames.map(step)));
  };
  return html("details", { ontoggle }, html("summary", {}, ...sitePlace(site)));
}

const siteOrder = { title: "At the peak", descending: true };

function drawSites(view, endTitle) {
  const columns = [
    textColumn("Site", ({ site }) => siteText(site), siteCell),
    textColumn("Library", ({ site }) => site.frames[0].library),
    sizeColumn("At the peak", (row) => row.peak.bytes),
    view.total.failure.bytes > 0 && sizeColumn("At the refusal", (row) => row.failure.bytes),
    view.total.growth > 0 && sizeColumn("Grew a minute", (row) => row.growth),
    sizeColumn(endTitle, (row) => row.leaked.bytes),
    countColumn("Count", (row) => row.leaked.count),
    countColumn("Allocations", (row) => row.allocated.count),
    sizeColumn("Allocated", (row) => row.allocated.bytes),
  ];
  const wanted = byId("filter").value.trim().toLowerCase();
  const matches = (frame) => `${frame.name} ${sourceOf(frame)} ${frame.library}`.toLowerCase().includes(wanted);
  // One line of the user's reaches a framework's allocator by many paths.
  const merge = (some) => mergeRows(some, (site) => `${siteText(site)} ${site.own.file} ${site.frames[0].library}`);
  const rows = merge(view.rows.filter((row) => row.site.frames.some(matches)));
  drawTable(byId("sites"), columns.filter(Boolean), rows, siteOrder);
  byId("folded").textContent = [
    wanted && `${formatCount(rows.length)} of ${plural(merge(view.rows).length, "row")}`,
    view.folded > 0 && `${plural(view.folded, "smaller site")} folded into one row`,
  ].filter(Boolean).join("; ");
}

const spillOrder = { title: "In all", descending: true };

function drawSpills(spills = []) {
  byId("spills").parentNode.hidden = spills.length === 0;
  drawTable(byId("spills"), [
    textColumn("Site", ({ site }) => siteText(site), siteCell),
    sizeColumn("In all", (row) => row.bytes),
    countColumn("Allocations", (row) => row.count),
  ], spills.map(([site, bytes, count]) => ({ site: sites[site], bytes, count })), spillOrder);
}

const phaseOrder = { title: "Peak", descending: true };

function drawPhases(phases = []) {
  byId("phases").parentNode.hidden = phases.length === 0;
  drawTable(byId("phases"), [
    textColumn("Phase", ([name]) => name),
    sizeColumn("Peak", (phase) => phase[1]),
    countColumn("Times", (phase) => phase[2]),
    { title: "In all", value: (phase) => phase[3], format: formatTime },
  ], phases, phaseOrder);
}
