// The model by name scope. A scope's lines are made when it is first opened.

const MOST_DEPTH = 24;
const LINES_AT_A_TIME = 100;
const MOST_OPENED_CULPRITS = 20;

function figure(value) {
  if (value === null) return '–';
  if (value === Infinity) return '∞';
  if (value === 0) return '0';
  return Math.abs(value) >= 0.001 && Math.abs(value) < 999.5 ? value.toPrecision(3) : value.toExponential(2).replace('+', '');
}

// A culprit has failed, whatever its tensor's own status.
function isOfKind(row, kind) {
  return row.status === kind || row.role === kind || (kind === 'fail' && row.status === 'culprit');
}

// From faint yellow at 1e-6 to red at 1, and translucent, to suit a light or a dark page.
function heat(error) {
  const cell = element('span', 'heat', figure(error));
  if (error > 1e-6) {
    const share = Math.min(1, 1 + Math.log10(error) / 6);
    cell.style.background = `hsl(${55 - 55 * share} 90% 50% / ${0.08 + 0.42 * share})`;
  }
  return cell;
}

function newScope(label) {
  return { label, scopes: new Map(), entries: [], count: 0, culprits: 0, failed: 0, accumulated: null, local: null };
}

function worse(a, b) {
  return a === null || (b !== null && b > a) ? b : a;
}

function scopesOf(rows) {
  const culprits = rows.filter((row) => row.status === 'culprit').sort((a, b) => b.local - a.local);
  const opened = new Set(culprits.slice(0, MOST_OPENED_CULPRITS));
  const root = newScope('');
  for (const row of rows) {
    const name = row.node || row.name;
    const separator = name.includes('/') ? '/' : '.';
    const parts = name.split(separator).filter((part) => part !== '');
    const path = parts.splice(0, Math.min(MOST_DEPTH, parts.length - 1));
    let scope = root;
    for (const part of path) {
      if (!scope.scopes.has(part)) {
        scope.scopes.set(part, newScope(part + separator));
        scope.entries.push(scope.scopes.get(part));
      }
      scope = scope.scopes.get(part);
      scope.count += 1;
      scope.culprits += row.status === 'culprit';
      scope.failed += isOfKind(row, 'fail');
      scope.accumulated = worse(scope.accumulated, row.accumulated);
      scope.local = worse(scope.local, row.local);
      scope.opened ||= opened.has(row);
    }
    scope.entries.push({ label: parts.join(separator) || name, row, opened: opened.has(row) });
  }
  return root;
}

function leafLine({ label, row }) {
  const name = element('button', 'link', label);
  name.title = row.name;
  name.addEventListener('click', () => lookUp(name, row.index));
  const text = element('span', 'label', name, element('span', 'op', row.op));
  if (row.role) text.append(element('span', 'badge role', row.role), ' ');
  if (row.status !== 'pass') text.append(element('span', `badge ${row.status}`, row.status));
  return element('div', 'line leaf', text, heat(row.accumulated), heat(row.local));
}

function counted(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

function scopeLines(scope) {
  const size = element('span', 'op', counted(scope.count, 'tensor'));
  const text = element('span', 'label', element('b', '', scope.label), size);
  if (scope.culprits) text.append(element('span', 'badge culprit', counted(scope.culprits, 'culprit')));
  if (scope.failed) text.append(' ', element('span', 'badge fail', `${scope.failed.toLocaleString('en')} failed`));
  const summary = element('summary', 'line', text, heat(scope.accumulated), heat(scope.local));
  const body = element('div', 'inside');
  const details = element('details', '', summary, body);
  const fill = () => body.hasChildNodes() || fillScope(body, scope, LINES_AT_A_TIME);
  details.addEventListener('toggle', fill);
  details.open = Boolean(scope.opened);
  if (scope.opened) fill();
  return details;
}

// Entries on the way to a culprit show however far down they are.
function fillScope(body, scope, limit) {
  const shown = scope.entries.filter((entry, at) => at < limit || entry.opened);
  body.replaceChildren();
  for (const entry of shown) body.append((entry.lines ??= entry.row ? leafLine(entry) : scopeLines(entry)));
  if (shown.length < scope.entries.length) {
    const hidden = (scope.entries.length - shown.length).toLocaleString('en');
    const more = element('button', 'more', `Show more (${hidden} hidden)`);
    more.addEventListener('click', () => fillScope(body, scope, 3 * limit));
    body.append(more);
  }
}
