const REFRESH_MS = 5000;
const PATIENCE_MS = 10000;

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  // A proxy may answer with a page of its own.
  if (!answer.ok || !fresh.getElementById("stale")) throw new Error("not the status page");
  document.title = fresh.title;
  // The reader may be copying a remedy. That holds the page still, but never an old verdict.
  const verdict = (page) => page.querySelector("h1").textContent;
  if (!getSelection().isCollapsed && verdict(fresh) === verdict(document)) return;

  for (const opened of document.querySelectorAll("details[open]")) {
    fresh.getElementById(opened.id)?.setAttribute("open", "");
  }
  const focused = document.activeElement.id;
  const { scrollX, scrollY } = window;
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  scrollTo(scrollX, scrollY);
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

setTimeout(keepFresh, REFRESH_MS);
