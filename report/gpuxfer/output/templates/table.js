const table = document.querySelector("table.sorted");
const body = table.tBodies[0];
const filter = document.getElementById("filter");
const rows = Array.from(body.rows, (row) => {
  const cells = Array.from(row.cells, (cell) => cell.textContent);
  return { row, cells, text: cells.join(" ").toLowerCase() };
});

// A word that ends in a digit matches no longer number, so gpu1 does not find gpu10.
function pattern(word) {
  const literal = word.replace(/[^\w]/g, "\\$&");
  return new RegExp((/^\d/.test(word) ? "(?<![\\w.])" : "") + literal + (/\d$/.test(word) ? "(?!\\d)" : ""));
}

function applyFilter() {
  const patterns = filter.value.toLowerCase().split(/\s+/).filter(Boolean).map(pattern);
  let shown = 0;
  for (const { row, text } of rows) {
    row.hidden = !patterns.every((one) => one.test(text));
    shown += !row.hidden;
  }
  document.getElementById("shown").textContent =
    `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
}

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, ms: 1e-3, "µs": 1e-6, ns: 1e-9 };

function quantity(text) {
  const [number, unit] = text.replaceAll(",", "").split(" ");
  return parseFloat(number) * (UNITS[unit] ?? 1);
}

function sortBy(head) {
  const sign = head.ariaSort === "ascending" ? -1 : 1;
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator("en", { numeric: true });
  const order = "number" in head.dataset ? (a, b) => quantity(a) - quantity(b) : collator.compare;
  rows.sort((one, other) => {
    const [a, b] = [one.cells[head.cellIndex], other.cells[head.cellIndex]];
    return a && b ? sign * order(a, b) : !a - !b; // Empty cells stay last.
  });
  body.replaceChildren();
  for (const { row } of rows) body.append(row);
}

filter.addEventListener("input", applyFilter);
for (const head of table.tHead.rows[0].cells) head.addEventListener("click", () => sortBy(head));
applyFilter();
