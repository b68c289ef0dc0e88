// Unpacks what report/timeline/packing.py wrote, and answers questions about it. Times are in ns.
const STRIP = -1;

async function unpackTimeline(text) {
  const packed = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = bytes.indexOf(0);
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
  const take = columnReader(bytes.subarray(end + 1), data.columns);
  data.labels = data.labels.map(([name, remark, level, group, parentGroup, isLeaf]) => (
    { name, remark, level, group, parentGroup, isLeaf }
  ));
  const named = [data.labels, data.groups, data.lanes, ...data.panels.map((panel) => panel.curves)];
  data.firstDifferences = firstDifferences(named.flat().map(({ name }) => name));
  data.binLength = (data.span[1] - data.span[0]) / data.bins;
  for (const lane of data.lanes) unpackLane(lane, data, take);
  for (const curve of data.panels.flatMap((panel) => panel.curves)) {
    curve.edges = accumulate(take("edges", curve.steps + 1), 0);
    curve.watts = take("milliwatts", curve.steps).map((n) => (n ? fromZigzag(n - 1) / 1000 : NaN));
  }
  return data;
}

function columnReader(bytes, columns) {
  const rest = {};
  let offset = 0;
  for (const [name, width, count] of columns) {
    const numbers = width > 1 ? new Float64Array(count) : new Uint8Array(count);
    for (let plane = 0, weight = 1; plane < width; plane++, weight *= 256) {
      for (let index = 0; index < count; index++) numbers[index] += weight * bytes[offset++];
    }
    rest[name] = numbers;
  }
  return (name, count, Type = Float64Array) => {
    const taken = new Type(rest[name].subarray(0, count));
    rest[name] = rest[name].subarray(count);
    return taken;
  };
}

const fromZigzag = (number) => (number % 2 ? -(number + 1) / 2 : number / 2);
const accumulate = (encoded, sum) => encoded.map((number) => (sum += fromZigzag(number)));

function unpackLane(lane, data, take) {
  let previous = 0;
  lane.rows = lane.rows.map(([level, count]) => {
    const starts = accumulate(take("starts", count), previous);
    const ends = take("lengths", count).map((length, index) => starts[index] + length);
    let latest = -Infinity;
    previous = starts[count - 1];
    // Slices of one row may overlap, so a search needs the latest end so far.
    const reaches = ends.map((end) => (latest = Math.max(latest, end)));
    return { level, starts, ends, reaches, labels: take("labels", count, Uint32Array) };
  });
  lane.binned = lane.binned.map((group) => (
    { group, percent: take("percent", data.bins, Uint8Array) }
  ));
  lane.hasStrip = lane.rows.some((row) => row.level === STRIP)
    || lane.binned.some(({ group }) => data.groups[group].is_strip);
}

// The index of the first number that is at least `value`.
function search(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function forEachSlice(row, from, to, visit) {
  const { starts, ends, labels } = row;
  for (let at = search(row.reaches, from); at < starts.length && starts[at] <= to; at++) {
    if (ends[at] >= from) visit(starts[at], ends[at], labels[at]);
  }
}

function isExact(data, from, to) {
  return !data.stretches || data.stretches.some(([start, end]) => start <= from && to <= end);
}

function significant(value, digits = 3) {
  return Number(value.toPrecision(digits)).toLocaleString("en", { maximumFractionDigits: 9 });
}

function timeUnit(ns) {
  return [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
}

function durationText(ns) {
  const [size, unit] = timeUnit(ns);
  return `${significant(ns / size, 4)} ${unit}`;
}

// Seconds, with enough decimals to tell moments `resolution` apart.
function momentText(ns, resolution) {
  return (ns / 1e9).toFixed(Math.min(9, Math.max(0, Math.ceil(9 - Math.log10(resolution) - 1e-9))));
}
