// @ts-check

const refreshMs = 500;
const retryMs = 3000;
const doubleClickMs = 2000;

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

/**
 * Drops a second click on a form that acts. A broker knows a repeat by itself,
 * but behind a load balancer the two could reach different brokers.
 * @param {HTMLFormElement} form
 */
function dropRepeats(form) {
  let sentAt = Number.NEGATIVE_INFINITY;
  form.addEventListener("submit", (event) => {
    if (event.timeStamp - sentAt < doubleClickMs) {
      event.preventDefault();
    } else {
      sentAt = event.timeStamp;
    }
  });
}

for (const form of document.forms) {
  if (form.elements.namedItem("token")) {
    dropRepeats(form);
  }
}

// The broker refuses a form that differs from its review. This says so sooner.
const review = document.getElementById("review");
review?.closest("form")?.addEventListener("input", (event) => {
  if (event.target instanceof Node && !review.contains(event.target)) {
    document.getElementById("edited")?.removeAttribute("hidden");
  }
});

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
