// Back and Forward can bring back what was typed after a search, beside that search's results.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.forms[0].reset();
});

for (const button of document.querySelectorAll("button[data-place]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.dataset.place);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy location"), 1500);
  });
}
