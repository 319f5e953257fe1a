// @ts-check

const refreshMs = 500;
const retryMs = 3000;

/**
 * Replaces the content of the page's live part with a fresh copy, until the
 * server no longer marks it live.
 * @param {HTMLElement} live
 * @returns {Promise<void>}
 */
async function follow(live) {
  let waitMs = refreshMs;
  while (live.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    const fresh = await fetchLivePart();
    waitMs = fresh ? refreshMs : retryMs;
    if (fresh && !fresh.isEqualNode(live)) {
      live.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
      live.replaceChildren(...fresh.childNodes);
    }
  }
}

/** @returns {Promise<HTMLElement | null>} null while the broker does not answer. */
async function fetchLivePart() {
  try {
    const response = await fetch(location.origin + location.pathname);
    return new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  } catch {
    return null;
  }
}

const printButton = document.getElementById("print");
if (printButton) {
  printButton.hidden = false;
  printButton.addEventListener("click", () => window.print());
}

const live = document.getElementById("live");
if (live) {
  await follow(live);
}

export {};
