// `toLocaleString` and related methods, whose options QuickJS ignores. There is no locale data, so
// every locale except US English gets unambiguous formats: 2027-01-31, 14:05 and 1234.5.

type Locales = string | string[] | undefined;
type DateOptions = Intl.DateTimeFormatOptions;

const MONTHS =
  "January February March April May June July August September October November December";
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday";

const DATE: DateOptions = { year: "numeric", month: "numeric", day: "numeric" };
const TIME: DateOptions = { hour: "numeric", minute: "numeric", second: "numeric" };
const DATE_STYLES: Record<string, DateOptions> = {
  full: { ...DATE, weekday: "long", month: "long" },
  long: { ...DATE, month: "long" },
  medium: { ...DATE, month: "short" },
  short: { ...DATE, year: "2-digit" },
};
const TIME_STYLES: Record<string, DateOptions> = {
  full: { ...TIME, timeZoneName: "short" },
  long: { ...TIME, timeZoneName: "short" },
  medium: TIME,
  short: { hour: "numeric", minute: "numeric" },
};

export function formatForLocales(): void {
  const dates = (usual: DateOptions) =>
    function (this: Date, locales?: Locales, options?: DateOptions): string {
      return formatDate(this, isAmerican(locales), withFields(options ?? {}, usual));
    };
  Date.prototype.toLocaleString = dates({ ...DATE, ...TIME });
  Date.prototype.toLocaleDateString = dates(DATE);
  Date.prototype.toLocaleTimeString = dates(TIME);
  Number.prototype.toLocaleString = function (
    this: number,
    locales?: Locales,
    options?: Intl.NumberFormatOptions,
  ): string {
    return formatNumber(Number(this), isAmerican(locales), options ?? {});
  };
}

function isAmerican(locales: Locales): boolean {
  return /^(en|en-us|default)$/i.test([locales].flat()[0] ?? "en");
}

/** The `usual` fields are added unless one of their kind was asked for. */
function withFields(given: DateOptions, usual: DateOptions): DateOptions {
  const styled = { ...DATE_STYLES[given.dateStyle ?? ""], ...TIME_STYLES[given.timeStyle ?? ""] };
  const asked = { ...styled, ...given };
  const hasDate = usual.day && (asked.weekday || asked.year || asked.month || asked.day);
  const hasTime = usual.hour && (asked.hour || asked.minute || asked.second);
  return hasDate || hasTime ? asked : { ...asked, ...usual };
}

function formatDate(date: Date, american: boolean, options: DateOptions): string {
  if (Number.isNaN(date.getTime())) return "Invalid Date";
  const [offset, zone] = native.zoneAt(options.timeZone ?? "UTC", date.getTime());
  const local = new Date(date.getTime() + offset * 1000);
  const weekday = options.weekday && nameOf(WEEKDAYS, local.getUTCDay(), options.weekday);
  const parts = [weekday, dayOf(local, american, options), timeOf(local, american, options)];
  return joined([joined(parts, american ? ", " : " "), options.timeZoneName && zone], " ");
}

function dayOf(local: Date, american: boolean, options: DateOptions): string {
  const digits = (value: number, form?: string) =>
    form && (american ? inForm(value, form) : String(value).padStart(2, "0"));
  const year = digits(local.getUTCFullYear(), options.year);
  const day = digits(local.getUTCDate(), options.day);
  if (!options.month || options.month === "numeric" || options.month === "2-digit") {
    const month = digits(local.getUTCMonth() + 1, options.month);
    return american ? joined([month, day, year], "/") : joined([year, month, day], "-");
  }
  const month = nameOf(MONTHS, local.getUTCMonth(), options.month);
  if (!american) return joined([day, month, year], " ");
  return joined([joined([month, day], " "), year], day ? ", " : " ");
}

function timeOf(local: Date, american: boolean, options: DateOptions): string {
  const hour12 = options.hour12 ?? options.hourCycle?.startsWith("h1") ?? american;
  const hours = local.getUTCHours();
  const clock = [
    options.hour && (hour12 ? inForm(hours % 12 || 12, options.hour) : inForm(hours, "2-digit")),
    options.minute && inForm(local.getUTCMinutes(), "2-digit"),
    options.second && inForm(local.getUTCSeconds(), "2-digit"),
  ];
  return joined([joined(clock, ":"), options.hour && hour12 && (hours < 12 ? "AM" : "PM")], " ");
}

function formatNumber(value: number, american: boolean, options: Intl.NumberFormatOptions): string {
  const { style, currency, unit, minimumFractionDigits, maximumFractionDigits } = options;
  if (!Number.isFinite(value) || Math.abs(value) >= 1e21) return String(value);
  const isMoney = style === "currency";
  const fewest = minimumFractionDigits ?? Math.min(isMoney ? 2 : 0, maximumFractionDigits ?? 2);
  const most = maximumFractionDigits ?? Math.max(fewest, isMoney || style === "percent" ? 0 : 3);
  const fixed = (style === "percent" ? value * 100 : value).toFixed(most);
  const [whole = "", fraction = ""] = fixed.split(".");
  const isGrouped = american && options.useGrouping !== false;
  const digits = joined(
    [
      isGrouped ? whole.replace(/\B(?=(\d{3})+$)/g, ",") : whole,
      fraction.replace(/0+$/, "").padEnd(fewest, "0"),
    ],
    ".",
  );
  if (style === "percent") return `${digits}%`;
  return joined([isMoney && currency, digits, style === "unit" && unit], " ");
}

function nameOf(names: string, index: number, form: string): string {
  const name = names.split(" ")[index] ?? "";
  return form === "long" ? name : name.slice(0, form === "short" ? 3 : 1);
}

function inForm(value: number, form: string): string {
  return form === "2-digit" ? String(value % 100).padStart(2, "0") : String(value);
}

function joined(parts: (string | false | undefined)[], separator: string): string {
  return parts.filter(Boolean).join(separator);
}
