// Draws the blocks of page.py's `document`.

function blockTable({ columns, rows, decimals, heat: range }) {
  const number = (cell) => (typeof cell === "number" ? cell : cell?.value);
  const show = (cell) =>
    typeof cell === "string"
      ? cell
      : [
          figure(number(cell), decimals),
          cell?.low != null && h("small.muted", ` [${figure(cell.low, decimals)}, ${figure(cell.high, decimals)}]`),
        ];
  return table(
    columns.map((title, at) => ({
      title,
      kind: rows.some((row) => number(row[at]) != null) ? (range ? "heat" : "number") : null,
      value: (row) => number(row[at]) ?? row[at],
      show: (row) => show(row[at]),
      style: (row) => (range ? heat(number(row[at]), range) : {}),
    })),
    rows,
  );
}

fill(MAIN, h("h1", document.title));
for (const block of DATA) {
  if (block.kind === "Paragraph") MAIN.append(h("p", block.text));
  else if (block.kind === "Heading") MAIN.append(h("h2", block.text));
  else if (block.kind === "Table") MAIN.append(blockTable(block));
  else (MAIN.lastChild.matches(".plots") ? MAIN.lastChild : MAIN.appendChild(h("div.plots"))).append(plot(block));
}
