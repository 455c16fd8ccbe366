// Keeps a page of the console current without moving anything under its reader. Every page works without it.
//
// A refresh fetches the page again, and takes each child of main apart:
//   - If it has the same elements in the same order, its text is updated in place. data-key tells rows apart.
//   - If not, it is left as it is, and a notice offers to show the new page.
//   - data-always marks a section that is replaced even then, data-fixed one that never changes,
//     and data-redraw the inside of a drawing.
"use strict";

const usualWait = 5000;
const hurriedWait = 500;
const longestWait = 30000;

const notice = document.getElementById("notice");
const main = document.querySelector("main");
let refreshedAt = new Date();
let isRefreshing = false;
let timer;

function hasSameShape(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return false;
  if (shown.nodeType !== Node.ELEMENT_NODE) return true;
  if (shown.dataset.key !== fresh.dataset.key) return false;
  if ("redraw" in shown.dataset) return true;
  // A link or a button must not turn into another one under the pointer.
  if (shown.matches(".button, button") && shown.textContent !== fresh.textContent) return false;
  return shown.childNodes.length === fresh.childNodes.length &&
    [...shown.childNodes].every((child, i) => hasSameShape(child, fresh.childNodes[i]));
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function copyAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "tabindex") shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

function updateInPlace(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue && !isSelected(shown)) shown.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(shown, fresh);
  if ("redraw" in shown.dataset) {
    shown.replaceChildren(...fresh.childNodes);
    return;
  }
  shown.childNodes.forEach((child, i) => updateInPlace(child, fresh.childNodes[i]));
}

// Returns false if a change had to be held back.
function updateSection(shown, fresh) {
  if (fresh && "fixed" in shown.dataset) return true;
  if (fresh && hasSameShape(shown, fresh)) {
    updateInPlace(shown, fresh);
    return true;
  }
  if (fresh && "always" in shown.dataset) {
    shown.replaceWith(fresh);
    return true;
  }
  shown.classList.add("outdated");
  return false;
}

function updatePage(page) {
  document.title = page.title;
  copyAttributes(document.querySelector("link[rel=icon]"), page.querySelector("link[rel=icon]"));
  for (const id of ["state", "as-of"]) {
    updateInPlace(document.getElementById(id), page.getElementById(id));
  }
  let isCurrent = main.children.length === page.querySelector("main").children.length &&
    document.body.dataset.user === page.body.dataset.user;
  for (const section of [...main.children]) {
    const isUpdated = updateSection(section, page.getElementById(section.id));
    isCurrent = isCurrent && isUpdated;
  }
  document.body.classList.remove("stale");
  notice.hidden = isCurrent;
  setNotice("This page has changed.", "Show");
}

function setNotice(words, button) {
  if (notice.firstElementChild.textContent === words) return; // so that a screen reader says it once
  notice.firstElementChild.textContent = words;
  notice.lastElementChild.textContent = button;
}

function showStale() {
  const state = document.getElementById("state");
  state.className = "badge stale";
  state.firstChild.nodeValue = "Stale";
  document.title = document.title.replace(/^[^·]*/, "Stale ");
  document.querySelector("link[rel=icon]").href = "assets/watch.svg";
  document.body.classList.add("stale");
  setNotice(`This page is stale: it could not be refreshed since ${refreshedAt.toISOString().slice(11, 19)} UTC. Trying again.`, "Try now");
  notice.hidden = false;
}

async function fetchPage() {
  const response = await fetch(location.href, { headers: { "Hookmend-Refresh": "1" }, signal: AbortSignal.timeout(longestWait) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status >= 500 || !page.getElementById("state")) throw new Error("not a page of the console");
  return page;
}

async function refresh() {
  if (isRefreshing) return;
  isRefreshing = true;
  const began = performance.now();
  try {
    const page = await fetchPage();
    if (main.classList.contains("message-page") && !page.querySelector(".message-page")) location.reload();
    updatePage(page);
    refreshedAt = new Date();
  } catch {
    showStale();
  }
  isRefreshing = false;
  scheduleRefresh(performance.now() - began);
}

// A page that is costly to build is asked for less often.
function scheduleRefresh(cost) {
  const wait = main.querySelector("[data-hurry]") ? hurriedWait : usualWait;
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.min(Math.max(wait, 10 * cost), longestWait));
}

if ("refreshes" in document.body.dataset) {
  scheduleRefresh(0);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  addEventListener("pageshow", event => event.persisted && refresh());
}

notice.lastElementChild.addEventListener("click", () => document.body.classList.contains("stale") ? refresh() : location.reload());

// A browser sends no strict cookie with a link from another site. It does with a request of the page's own.
if ("mayHaveSession" in document.body.dataset && performance.getEntriesByType("navigation")[0].type !== "reload") {
  fetchPage().then(page => page.body.dataset.user && location.reload(), showStale);
}

addEventListener("keydown", event => {
  const search = document.getElementById("search");
  if (!search || event.key !== "/" || event.target.matches("input, select") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.select();
});

for (const back of document.querySelectorAll("[data-back]")) {
  back.addEventListener("click", event => {
    if (!document.referrer || history.length < 2 || new URL(document.referrer).pathname.endsWith("/sign-in")) return;
    event.preventDefault();
    history.back();
  });
}

// A timeline is one stop of the Tab key, and the arrow keys move inside it.
for (const chart of document.querySelectorAll(".chart")) {
  const columns = [...chart.querySelectorAll("a")];
  const makeStop = stop => columns.forEach(column => column.setAttribute("tabindex", column === stop ? 0 : -1));
  makeStop(columns.at(-1));
  chart.addEventListener("keydown", event => {
    const at = columns.indexOf(event.target);
    const next = columns[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: columns.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    makeStop(next);
    next.focus();
  });
}
