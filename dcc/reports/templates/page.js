for (const box of document.querySelectorAll("input[data-filters]")) {
  const id = box.dataset.filters;
  const rows = [...document.getElementById(id).querySelectorAll("tbody tr")];
  const tally = document.querySelector(`output[for="${id}"]`);
  const text = (row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
  let texts;
  box.hidden = false;
  box.addEventListener("input", () => {
    texts ??= rows.map(text);
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, at) => (row.hidden = !words.every((word) => texts[at].includes(word))));
    const shown = rows.filter((row) => !row.hidden).length;
    if (tally) tally.value = words.length ? `${shown} / ${rows.length}` : "";
  });
}
for (const button of document.querySelectorAll("button[data-copies]")) {
  const source = document.getElementById(button.dataset.copies);
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(source);
    await navigator.clipboard.writeText(source.innerText);
    button.textContent = button.dataset.done;
  });
}
