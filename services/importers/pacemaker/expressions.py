"""Rule expressions that only name nodes. Any other can change its answer while the cluster runs."""

from reberth.services.importers.pacemaker.cib import MOST_DEPTH, Element
from reberth.services.importers.pacemaker.reading import Reading


def nodes_of(reading: Reading, rule: Element) -> set[str] | None:
    """The nodes, by Pacemaker's names, for which the rule holds. None if names do not decide it."""
    return _nodes(reading, rule, set(), 0)


def _nodes(reading: Reading, part: Element, seen: set[Element], depth: int) -> set[str] | None:
    if part.tag == "expression":
        return _compared(reading, part)
    rule = reading.cib.referent(part) if "id-ref" in part.attributes else part
    # References may form a loop, or multiply the work at each level.
    if rule.tag != "rule" or not rule.children or rule in seen or depth > MOST_DEPTH:
        return None
    seen.add(rule)
    found = []
    for child in rule.children:
        if (nodes := _nodes(reading, child, seen, depth + 1)) is None:
            return None
        found.append(nodes)
    either = rule.get("boolean-op").lower() == "or"
    return set.union(*found) if either else set.intersection(*found)


def _compared(reading: Reading, expression: Element) -> set[str] | None:
    attribute, operation = expression.get("attribute"), expression.get("operation")
    plain = (expression.get("type", "string"), expression.get("value-source", "literal"))
    if attribute not in ("#uname", "#id") or operation not in ("eq", "ne"):
        return None
    if plain != ("string", "literal"):
        return None
    value = expression.get("value").lower()  # Pacemaker compares strings without case.
    return {
        node
        for node, id in reading.node_ids.items()
        if ((id if attribute == "#id" else node).lower() == value) == (operation == "eq")
    }
