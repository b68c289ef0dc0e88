"use strict";
// Draws the figures and makes the tables sortable. A page's own script waits for `pyxphi.ready`.
const pyxphi = (() => {
  const PLOT_OPTIONS = {
    displaylogo: false,
    modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"],
    responsive: true,
    toImageButtonOptions: { format: "svg" },
  };
  const collator = new Intl.Collator(undefined, { numeric: true });

  // Its room is kept at once, so that the page does not jump as the figures appear.
  function takeFigure(element) {
    const source = element.querySelector("script");
    const { data, layout } = JSON.parse(source.textContent);
    source.remove();
    element.style.minHeight = `${layout.height ?? layout.template.layout.height}px`;
    return { element, data, layout };
  }

  // One at a time, so that the top of the page can be read and used in the meantime.
  async function draw(figures) {
    for (const { element, data, layout } of figures) {
      await new Promise((resolve) => setTimeout(resolve));
      await Plotly.newPlot(element, data, layout, PLOT_OPTIONS);
    }
  }

  // A number, a text, or null for a missing value.
  function sortKey(cell) {
    const value = cell.dataset.value;
    if (value === undefined) return cell.textContent.trim();
    return value === "" || Number.isNaN(Number(value)) ? null : Number(value);
  }

  function compareKeys(left, right, direction) {
    if (left === null || right === null) return (left === null) - (right === null);
    const areNumbers = typeof left === "number" && typeof right === "number";
    return direction * (areNumbers ? left - right : collator.compare(left, right));
  }

  function sortBy(table, heading) {
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const body = table.tBodies[0];
    const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[heading.cellIndex]), row]);
    keyed.sort(([left], [right]) => compareKeys(left, right, ascending ? 1 : -1));
    for (const [, row] of keyed) body.append(row);
  }

  function makeSortable(table) {
    for (const heading of table.tHead.rows[0].cells) {
      const button = document.createElement("button");
      button.append(...heading.childNodes);
      heading.append(button);
      heading.addEventListener("click", () => sortBy(table, heading));
    }
  }

  const ready = new Promise((resolve) => addEventListener("load", resolve)).then(() => {
    document.querySelectorAll("table.sortable").forEach(makeSortable);
    return draw(Array.from(document.querySelectorAll(".plot"), takeFigure));
  });
  return { ready, data: (id) => JSON.parse(document.getElementById(id).textContent) };
})();
