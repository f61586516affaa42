"use strict";
// Shows only the rows that hold every word of the filter.
const filter = document.getElementById("filter");
const rows = Array.from(document.querySelectorAll("tbody tr"), (row) => ({
  row,
  text: Array.from(row.cells, (cell) => cell.textContent).join("\n").toLowerCase(),
}));

filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const { row, text } of rows) row.hidden = !words.every((word) => text.includes(word));
  for (const note of document.querySelectorAll(".unmatched"))
    note.hidden = note.parentNode.querySelector("tbody tr:not([hidden])") !== null;
});
