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

  function draw(element) {
    const source = element.querySelector("script");
    const { data, layout } = JSON.parse(source.textContent);
    source.remove();
    return Plotly.newPlot(element, data, layout, PLOT_OPTIONS);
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

  // A figure that was drawn inside a closed <details> had no width.
  function resizeOpened(event) {
    if (!event.target.open) return;
    for (const plot of event.target.querySelectorAll(".plot")) Plotly.Plots.resize(plot);
  }

  document.querySelectorAll("table.sortable").forEach(makeSortable);
  document.addEventListener("toggle", resizeOpened, true);
  const ready = Promise.all(Array.from(document.querySelectorAll(".plot"), draw));
  return { ready, data: (id) => JSON.parse(document.getElementById(id).textContent) };
})();
