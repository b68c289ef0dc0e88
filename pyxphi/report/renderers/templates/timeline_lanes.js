// Paints lanes pixel by pixel, so that slices thinner than a pixel count for what they are.
const LANE_BACKGROUND = [243, 245, 247];
const NOT_KEPT = [190, 197, 206]; // hatches the nested rows where short calls were aggregated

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

  // Each group's part, and last what none covers. Slices that overlap share the whole.
  readColumn(x, parts) {
    const { groups, shares } = this;
    let total = 0;
    for (let group = 0; group < groups; group++) {
      parts[group] = Math.max(shares[x * groups + group], 0);
      total += parts[group];
    }
    for (let group = 0; total > 1 && group < groups; group++) parts[group] /= total;
    parts[groups] = Math.max(1 - total, 0);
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

// Adds colours up by the part of each pixel that they cover.
class Raster {
  constructor(width, height, colours) {
    Object.assign(this, { width, height, colours });
    this.sums = new Float32Array(width * height * 4); // red, green, blue, and their weight
  }

  paint(x, top, bottom, colour, opacity) {
    const { sums, width, height } = this;
    for (let y = Math.max(Math.floor(top), 0); y < Math.min(bottom, height); y++) {
      const weight = opacity * (Math.min(bottom, y + 1) - Math.max(top, y));
      const at = 4 * (y * width + x);
      for (let channel = 0; channel < 3; channel++) sums[at + channel] += weight * colour[channel];
      sums[at + 3] += weight;
    }
  }

  // `parts` has an entry for each colour. They add up to the opacity.
  blend(x, top, bottom, parts) {
    parts.forEach((part, index) => part > 1e-4 && this.paint(x, top, bottom, this.colours[index], part));
  }

  stack(x, top, bottom, parts) {
    const opacity = parts.reduce((sum, part) => sum + part);
    let y = bottom;
    parts.forEach((part, index) => {
      if (part <= 1e-4) return;
      const height = (part / opacity) * (bottom - top);
      this.paint(x, y - height, y, this.colours[index], opacity);
      y -= height;
    });
  }

  image() {
    const { sums } = this;
    const image = new ImageData(this.width, this.height);
    const pixels = image.data;
    for (let at = 0; at < sums.length; at += 4) {
      const paper = 255 * (1 - sums[at + 3]);
      for (let channel = 0; channel < 3; channel++) pixels[at + channel] = sums[at + channel] + paper;
      pixels[at + 3] = 255;
    }
    return image;
  }
}

// Lanes too thin for a stack of their own share one: mixed, two colours would pass for a third.
class Pool {
  constructor(raster, gap) {
    Object.assign(this, { raster, gap });
    this.columns = Array.from({ length: raster.width }, () => new Float32Array(raster.colours.length));
    this.top = 0;
  }

  add(x, height, parts) {
    const column = this.columns[x];
    for (let index = 0; index < parts.length; index++) column[index] += height * parts[index];
  }

  flush(bottom) {
    this.columns.forEach((areas, x) => {
      const parts = areas.map((area) => area / (bottom - this.top));
      this.raster.stack(x, Math.min(this.top + this.gap, bottom), bottom, parts);
      areas.fill(0);
    });
    this.top = bottom;
  }
}

// An image of the bands, whose `top` and `bottom` are in units of `ratio` pixels.
// `pools` are the sets of lanes that share a stack, if any do.
function paintBands(data, bands, pools, from, to, width, height, ratio) {
  const colours = [...data.groups.map((group) => rgbOf(group.colour)), LANE_BACKGROUND];
  const raster = new Raster(width, height, colours);
  const [coverage, pool] = [new Coverage(data, from, to, width), new Pool(raster, 2 * ratio)];
  const parts = new Float32Array(colours.length);
  const [isPooled, firsts] = [pools.length > 0, new Set(pools.slice(1).map(([first]) => first))];
  for (const band of bands) {
    const snap = isPooled ? (y) => y : Math.round;
    const [top, bottom] = [snap(band.top * ratio), snap(band.bottom * ratio)];
    if (firsts.has(band)) pool.flush(top);
    coverage.fill(band);
    for (let x = 0; x < width; x++) {
      coverage.readColumn(x, parts);
      const isCrowded = coverage.isCrowded(x, Math.ceil(2 * ratio));
      if (band.kind === "row" && coverage.isBinned[x] && Math.floor(x / ratio) % 4 === 0) {
        raster.paint(x, top, bottom, NOT_KEPT, parts.at(-1));
        parts[parts.length - 1] = 0;
      }
      if (isCrowded && isPooled) pool.add(x, bottom - top, parts);
      else if (isCrowded && band.kind !== "strip") raster.stack(x, top, bottom, parts);
      else raster.blend(x, top, bottom, parts);
    }
  }
  if (isPooled) pool.flush(height);
  return raster.image();
}
