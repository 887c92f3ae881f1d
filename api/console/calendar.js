// A hotel's rooms by night. It reads Postgres, so it loads only when asked.
import { badge, daysFromNow, empty, failure, field, formById, html, show } from "./dom.js";
import { askWithToken } from "./server.js";

/** @param {Night | null} night */
const count = (night) => (night ? (night.closed ? "closed" : String(night.available)) : "–");

/** @param {Night | null} night */
const price = (night) => (night ? `${night.price} ${night.currency}` : "none");

/** @param {Line<{name: string}>} line */
const name = ({ cached, source, difference }) => `${(cached ?? source)?.name ?? "Deleted"}${difference ? ` (${difference})` : ""}`;

/** @param {Line<Night>} line */
function cell({ cached, source, version, writer, difference }) {
  const written = version ? `, version ${version} from the ${writer}` : "";
  /** @param {Night | null} night */
  const shown = (night) => (cached && source && price(cached) !== price(source) ? `${count(night)} at ${price(night)}` : count(night));
  return html(
    "td",
    { class: difference ? "differs" : "", title: `${price(cached)}${written}` },
    shown(cached),
    html("small", {}, difference ? `≠ ${shown(source)}` : shown(source)),
  );
}

/** @param {Explanation} explanation */
function table({ fresh, dates, hotel, rooms }) {
  if (rooms.length === 0) return empty(`${name(hotel)} has no rooms.`);
  const differing = [hotel, ...rooms.flatMap(({ room, nights }) => [room, ...nights])].filter((line) => line.difference);
  const rows = rooms.map(({ room_id, room, nights }) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", class: room.difference ? "differs" : "" }, name(room), html("small", {}, `room ${room_id}`)),
      ...nights.map(cell),
    ),
  );
  return html(
    "table",
    {},
    html(
      "caption",
      {},
      html("strong", {}, `${name(hotel)} `),
      fresh ? badge("good", "fresh") : badge("bad", "not fresh"),
      html("small", {}, ` Rows that differ: ${differing.length}, at ${new Date().toLocaleTimeString()}. A booking in flight differs for a moment.`),
    ),
    html("tr", {}, html("th", { scope: "col" }, "Room"), ...dates.map((date) => html("th", { scope: "col" }, date.slice(5)))),
    ...rows,
  );
}

export function startCalendar() {
  const form = formById("calendar-form");
  field(form, "from").value = daysFromNow(0);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const hotel = encodeURIComponent(field(form, "hotel").value.trim());
    const path = `v1/hotels/${hotel}/explanation?from=${field(form, "from").value}`;
    show("nights", await askWithToken("GET", path).then(table, failure));
  };
}
