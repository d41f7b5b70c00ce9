const REFRESH_MS = 5000;
const HIDDEN_REFRESH_MS = 15000;
const PATIENCE_MS = 10000;

// Everything that says how a server is.
const verdicts = (page) =>
  [...page.querySelectorAll("main :is(h1, .badge, .notice b, .state, [aria-current])")].map((each) => each.textContent).join();

async function fetchPage(address) {
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  // A proxy may answer with a page of its own.
  if (!page.getElementById("stale")) throw new Error("not the status page");
  return page;
}

function show(fresh) {
  document.title = fresh.title;
  // The reader may be copying a remedy. That holds the page still, but never an old verdict.
  if (!getSelection().isCollapsed && verdicts(fresh) === verdicts(document)) return;

  for (const opened of document.querySelectorAll("details[open]")) {
    fresh.getElementById(opened.id)?.setAttribute("open", "");
  }
  const focused = document.activeElement.id;
  const { scrollX, scrollY } = window;
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  scrollTo(scrollX, scrollY);
}

let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const fresh = await fetchPage(location.href).catch(() => null);
  if (turn !== latest) return;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  document.getElementById("stale").hidden = fresh !== null;
  if (fresh) show(fresh);
  else document.title = "Out of date · specwatch";
}

// Another period changes only the charts, so the reader stays where they are.
document.addEventListener("click", (event) => {
  const link = event.target.closest("nav a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, REFRESH_MS);
