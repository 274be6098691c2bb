// Who held what in a stretch of time. A memory has moments at which that is known exactly.
const nothingHeld = () => ({ bytes: 0, count: 0 });

// Calls `visit` at each moment with what each row holds, and what it has allocated so far.
function walkMoments(memory, visit) {
  const held = memory.rows.map(nothingHeld);
  const allocated = memory.rows.map(nothingHeld);
  for (const [time, live, changes] of memory.moments) {
    for (const [row, bytes, count, freedBytes, freedCount] of changes) {
      held[row] = { bytes: held[row].bytes + bytes - freedBytes, count: held[row].count + count - freedCount };
      allocated[row] = { bytes: allocated[row].bytes + bytes, count: allocated[row].count + count };
    }
    visit(time, live, held, allocated);
  }
}

// A moment holds until the next, so the last one before the range is in it too.
function rowsInRange(memory, { from, to }) {
  const none = memory.rows.map(nothingHeld);
  let [peak, end, before, after, most] = [none, none, none, none, -1];
  walkMoments(memory, (time, live, held, allocated) => {
    if (time > to) return;
    [end, after] = [[...held], [...allocated]];
    if (time <= from) before = after;
    if (time <= from || live > most) [peak, most] = [end, live];
  });
  const last = memory.failures.at(-1);
  const hasFailure = last && from <= last.time && last.time <= to;
  return memory.rows.map((row, index) => ({
    site: row.site,
    peak: peak[index],
    failure: hasFailure ? row.failure : nothingHeld(),
    leaked: end[index],
    allocated: { bytes: after[index].bytes - before[index].bytes, count: after[index].count - before[index].count },
    growth: 0,
  }));
}

function addRow(sum, row) {
  for (const figure of ["peak", "failure", "leaked", "allocated"]) {
    sum[figure] = { bytes: sum[figure].bytes + row[figure].bytes, count: sum[figure].count + row[figure].count };
  }
  sum.growth += row.growth;
  return sum;
}

// Each keeps the site of the first of its rows.
function mergeRows(rows, keyOf) {
  const merged = new Map();
  for (const row of rows) {
    const key = keyOf(row.site);
    merged.set(key, merged.has(key) ? addRow(merged.get(key), row) : { ...row });
  }
  return [...merged.values()];
}

function holdersInRange(view, range) {
  if (!range) return view;
  const all = view.parts.flatMap((memory) => rowsInRange(memory, range));
  const rows = mergeRows(all, (site) => site).filter((row) => row.peak.count + row.leaked.count + row.allocated.count > 0);
  const empty = { peak: nothingHeld(), failure: nothingHeld(), leaked: nothingHeld(), allocated: nothingHeld(), growth: 0 };
  return { ...view, rows, total: rows.reduce(addRow, empty) };
}

const mostBands = 7;

// The sites that held most at any time, and their shares of what was live at each moment.
function bandsOf(memory) {
  const labels = memory.rows.map((row) => siteText(row.site));
  const highest = new Map();
  const moments = [];
  walkMoments(memory, (time, live, held) => {
    const bytes = new Map();
    held.forEach((each, row) => each.bytes > 0 && bytes.set(labels[row], (bytes.get(labels[row]) ?? 0) + each.bytes));
    for (const [label, sum] of bytes) highest.set(label, Math.max(highest.get(label) ?? 0, sum));
    moments.push({ time, live, bytes });
  });
  const names = [...highest.keys()].sort((a, b) => highest.get(b) - highest.get(a)).slice(0, mostBands);

  // Between two moments, that one stands in whose total is nearer.
  function bytesAt(sample) {
    const next = moments.findIndex((moment) => moment.time >= sample.time);
    const around = next < 0 ? moments.slice(-1) : moments.slice(Math.max(next - 1, 0), next + 1);
    const distance = (moment) => Math.abs(moment.live - sample.live);
    const moment = around.reverse().sort((a, b) => distance(a) - distance(b))[0];
    return names.map((name) => (moment?.live ? (moment.bytes.get(name) ?? 0) * sample.live / moment.live : 0));
  }
  return { names, bytesAt };
}
