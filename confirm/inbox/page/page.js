"use strict";
const byId = (id, within = document) => within.getElementById(id);

function tell(words) {
  byId("toast").hidden = !words;
  byId("toast").firstChild.textContent = words;
}

function followRows(fresh) {
  const rows = byId("rows");
  for (const row of [...rows.children]) {
    const now = byId(row.id, fresh);
    if (!now && document.hidden) row.remove();
    row.classList.toggle("gone", !now);
    row.querySelector("input").disabled = !now;
    row.querySelector("time").textContent = now ? now.querySelector("time").textContent : "not waiting";
  }
  for (const row of [...byId("rows", fresh).children]) {
    if (!byId(row.id)) {
      row.querySelector("input").checked = false;
      rows.append(row);
    }
  }
  for (const select of byId("filter").querySelectorAll("select")) {
    const known = new Set([...select.options].map((option) => option.value));
    select.append(...[...byId(select.id, fresh).options].filter((option) => !known.has(option.value)));
  }
}

function follow(fresh) {
  document.title = fresh.title;
  for (const element of document.querySelectorAll("[data-live]")) {
    element.textContent = byId(element.id, fresh).textContent;
  }
  if (byId("rows")) followRows(fresh);
  const shown = byId("status"), now = byId("status", fresh);
  if (shown?.dataset.stamp === now?.dataset.stamp) tell("");
  else tell("This call has changed. " + (now?.firstChild.textContent ?? "It has expired."));
}

async function poll() {
  const url = new URL(location.pathname + location.search, location.origin);
  url.searchParams.set("poll", "");
  if (byId("status")) url.searchParams.set("id", byId("status").dataset.id);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
    if (response.status === 401) return tell("You are signed out.");
    follow(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    tell("The inbox does not answer, so this page may be out of date.");
  }
  setTimeout(poll, 2000);
}

byId("filter")?.addEventListener("change", (event) => event.currentTarget.submit());
setTimeout(poll, 2000);
