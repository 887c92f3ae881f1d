import { startCalendar } from "./calendar.js";
import { showCharts } from "./charts.js";
import { byId, pause } from "./dom.js";
import { showHistory } from "./history.js";
import { showOffline, showOverview, startDemoButtons } from "./overview.js";
import { startReplayForm } from "./replay.js";
import { ask, rememberToken } from "./server.js";
import { offerMarkets, refreshStorefront, startStorefront } from "./storefront.js";

const STATUS_PERIOD_MS = 1000;
const STOREFRONT_PERIOD_MS = 2000;

async function refreshStatus() {
  try {
    /** @type {Status} */
    const status = await ask("v1/status");
    showOverview(status);
    showCharts(status);
    showHistory(status);
    offerMarkets(status.markets);
    byId("search").hidden = !status.search;
  } catch (error) {
    showOffline(error);
  }
}

/** @param {() => Promise<void>} refresh @param {number} period */
async function poll(refresh, period) {
  for (;;) {
    if (!document.hidden) await refresh();
    await pause(period);
  }
}

function startTheme() {
  const page = document.documentElement.dataset;
  page.theme = localStorage.getItem("theme") ?? "";
  byId("theme").onclick = () => {
    const isDark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    page.theme = isDark ? "light" : "dark";
    localStorage.setItem("theme", page.theme);
  };
}

byId("token-form").onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", rememberToken);
rememberToken();
startTheme();
startDemoButtons();
startStorefront();
startCalendar();
startReplayForm();
poll(refreshStatus, STATUS_PERIOD_MS);
poll(refreshStorefront, STOREFRONT_PERIOD_MS);
