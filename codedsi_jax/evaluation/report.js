const table = document.getElementById("queries");
const kind = document.getElementById("kind");
const words = document.getElementById("words");
const rows = [...table.tBodies[0].rows];
const heads = [...table.tHead.rows[0].cells];

function filter() {
  const wanted = words.value.trim().toLowerCase();
  for (const row of rows) {
    const isOfKind = !kind.value || row.dataset.kinds.split(" ").includes(kind.value);
    row.hidden = !isOfKind || !row.textContent.toLowerCase().includes(wanted);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.querySelector("[role=status]").textContent = `${shown} of ${rows.length}`;
}

function sortBy(column) {
  const direction = heads[column].ariaSort === "ascending" ? -1 : 1;
  for (const head of heads) head.ariaSort = null;
  heads[column].ariaSort = direction > 0 ? "ascending" : "descending";
  const order = (a, b) => (column ? a.dataset.rank - b.dataset.rank : a.textContent.localeCompare(b.textContent));
  rows.sort((a, b) => direction * order(a.cells[column], b.cells[column]));
  table.tBodies[0].replaceChildren();
  for (const row of rows) table.tBodies[0].append(row);
}

kind.addEventListener("input", filter);
words.addEventListener("input", filter);
heads.forEach((head, column) => head.firstChild.addEventListener("click", () => sortBy(column)));
filter();
