// Paints lanes pixel by pixel, so that slices thinner than a pixel count for what they are.
const LANE_BACKGROUND = [243, 245, 247];

const rgbOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

// How much of each column of pixels each group covers.
class Coverage {
  constructor(data, from, to, width) {
    Object.assign(this, { data, from, to, width, scale: width / (to - from) });
    this.groups = data.groups.length;
    this.shares = new Float32Array(width * this.groups);
    this.hasEdge = new Uint8Array(width);
    this.isBinned = Uint8Array.from({ length: width }, (_, x) => (
      !isExact(data, from + x / this.scale, from + (x + 1) / this.scale)
    ));
  }

  // A band is one row, a lane's strip, or the own time of a lane's regions.
  fill({ lane, rows, kind }) {
    this.shares.fill(0);
    this.hasEdge.fill(0);
    for (const row of rows) {
      forEachSlice(row, this.from, this.to, (start, end, number) => {
        const label = this.data.labels[number];
        this.add(start, end, label.group, kind === "row" ? -1 : label.parentGroup);
      });
    }
    if (this.data.stretches && kind !== "row") this.fillBins(lane, rows, kind === "strip");
  }

  add(start, end, group, parentGroup) {
    const left = Math.max((start - this.from) * this.scale, 0);
    const right = Math.min((end - this.from) * this.scale, this.width);
    this.hasEdge[Math.floor(left)] = this.hasEdge[Math.floor(right)] = 1;
    for (let x = Math.floor(left); x < right; x++) {
      const part = Math.min(right, x + 1) - Math.max(left, x);
      this.shares[x * this.groups + group] += part;
      if (parentGroup >= 0) this.shares[x * this.groups + parentGroup] -= part;
    }
  }

  fillBins(lane, rows, isStrip) {
    const { data, groups, shares } = this;
    const binned = lane.binned.filter(({ group }) => data.groups[group].is_strip === isStrip);
    const binsPerPixel = 1 / (this.scale * data.binLength);
    for (let x = 0; x < this.width; x++) {
      if (!this.isBinned[x]) continue;
      for (let group = 0; group < groups; group++) shares[x * groups + group] = 0;
      this.hasEdge[x] = 1;
      const left = Math.max((this.from - data.span[0]) / data.binLength + x * binsPerPixel, 0);
      const right = Math.min(left + binsPerPixel, data.bins);
      for (let bin = Math.floor(left); bin < right; bin++) {
        const weight = (Math.min(right, bin + 1) - Math.max(left, bin)) / binsPerPixel / 100;
        for (const each of binned) shares[x * groups + each.group] += weight * each.percent[bin];
      }
    }
    for (const row of rows) this.overlayLeaves(row);
  }

  // A kept slice with nothing inside it is known exactly, even among bins.
  overlayLeaves(row) {
    forEachSlice(row, this.from, this.to, (start, end, number) => {
      const { isLeaf, group } = this.data.labels[number];
      const right = Math.min(Math.floor((end - this.from) * this.scale), this.width);
      const left = Math.max(Math.ceil((start - this.from) * this.scale), 0);
      for (let x = left; isLeaf && x < right; x++) {
        if (!this.isBinned[x]) continue;
        this.shares.fill(0, x * this.groups, (x + 1) * this.groups);
        this.shares[x * this.groups + group] = 1;
      }
    });
  }

  // Where every column holds several slices, mixed colours would say less than stacked ones.
  isCrowded(x, reach) {
    const last = Math.min(x + reach, this.width - 1);
    for (let near = Math.max(x - reach, 0); near <= last; near++) {
      if (!this.hasEdge[near]) return false;
    }
    return true;
  }
}

// An image of the bands, whose `top` and `bottom` are in units of `ratio` pixels.
function paintBands(data, bands, from, to, width, height, ratio) {
  const colours = data.groups.map((group) => rgbOf(group.colour));
  const sums = new Float32Array(width * height * 4); // red, green, blue, and their weight
  const coverage = new Coverage(data, from, to, width);
  const { groups, shares } = coverage;
  const reach = Math.ceil(2 * ratio);

  function paint(x, top, bottom, [red, green, blue], opacity) {
    for (let y = Math.max(Math.floor(top), 0); y < Math.min(bottom, height); y++) {
      const weight = opacity * (Math.min(bottom, y + 1) - Math.max(top, y));
      const at = 4 * (y * width + x);
      sums[at] += weight * red;
      sums[at + 1] += weight * green;
      sums[at + 2] += weight * blue;
      sums[at + 3] += weight;
    }
  }

  for (const band of bands) {
    const snap = (band.bottom - band.top) * ratio >= 2 ? Math.round : (y) => y;
    const [top, bottom] = [snap(band.top * ratio), snap(band.bottom * ratio)];
    coverage.fill(band);
    for (let x = 0; x < width; x++) {
      let total = 0;
      for (let group = 0; group < groups; group++) total += Math.max(shares[x * groups + group], 0);
      const isStacked = band.kind !== "strip" && bottom - top > 3 && coverage.isCrowded(x, reach);
      let y = bottom;
      for (let group = 0; group <= groups; group++) {
        const share = group < groups ? shares[x * groups + group] / Math.max(total, 1) : 1 - total;
        if (share < 1e-4) continue;
        const colour = colours[group] ?? LANE_BACKGROUND;
        if (isStacked) paint(x, y - share * (bottom - top), y, colour, 1);
        else paint(x, top, bottom, colour, share);
        y -= share * (bottom - top);
      }
    }
  }
  const image = new ImageData(width, height);
  for (let at = 0; at < sums.length; at += 4) {
    const paper = 255 * (1 - sums[at + 3]);
    for (let channel = 0; channel < 3; channel++) image.data[at + channel] = sums[at + channel] + paper;
    image.data[at + 3] = 255;
  }
  return image;
}
