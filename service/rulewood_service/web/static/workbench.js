// Progressive enhancement for the workbench: deferred partials, polling, drafts and keyboard shortcuts.

const POLL_INTERVAL_MS = 1000;

// Replace the content of `container`, except its <summary>, with the HTML partial at `url`.
async function loadPartial(container, url = container.dataset.partialUrl) {
  delete container.dataset.partialUrl;
  const template = document.createElement("template");
  try {
    const response = await fetch(url, { headers: { Accept: "text/html", "X-Partial": "1" } });
    template.innerHTML = await response.text();
  } catch {
    template.content.append("The service did not answer. Reload the page to try again.");
  }
  container.replaceChildren(...container.querySelectorAll(":scope > summary"), template.content);
}

// Move the focus by `offset` among the visible rows, and stop at the first or last one.
function moveRowFocus(offset) {
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const targetIndex = rows.indexOf(document.activeElement) + offset;
  const clampedIndex = Math.max(0, Math.min(rows.length - 1, targetIndex));
  rows[clampedIndex]?.focus();
}

function handleShortcut(event) {
  const { key, target } = event;
  if (key === "Escape") {
    target.blur();
    return;
  }
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || target.matches("input, select, textarea")) return;

  if (key === "j") {
    moveRowFocus(1);
  } else if (key === "k") {
    moveRowFocus(-1);
  } else if (key === "/") {
    event.preventDefault();
    document.querySelector("[data-search]")?.focus();
  } else {
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
  }
}

// Partials that read the source or a deeper level of the tree load after the page:
// a <div> immediately, and a <details> when it is opened.
for (const container of document.querySelectorAll("div[data-partial-url]")) {
  loadPartial(container);
}
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target.open && target.dataset.partialUrl) loadPartial(target);
  },
  { capture: true }, // The toggle event does not bubble.
);

// A partial is reloaded for as long as it contains data-again, which marks unfinished work such as a running job.
for (const container of document.querySelectorAll("[data-poll]")) {
  setInterval(() => {
    if (container.querySelector("[data-again]")) loadPartial(container, container.dataset.poll);
  }, POLL_INTERVAL_MS);
}

// The draft of a comment is saved, so that submitting another form on the page does not discard it.
for (const textarea of document.querySelectorAll("[data-draft]")) {
  const storageKey = textarea.dataset.draft;
  textarea.value = sessionStorage.getItem(storageKey) ?? "";
  textarea.addEventListener("input", () => sessionStorage.setItem(storageKey, textarea.value));
  textarea.form.addEventListener("submit", () => sessionStorage.removeItem(storageKey));
}

document.addEventListener("change", ({ target }) => {
  if ("submits" in target.dataset) target.form.requestSubmit();
});
document.addEventListener("click", ({ target }) => {
  if ("back" in target.dataset) history.back();
});
document.addEventListener("keydown", handleShortcut);
