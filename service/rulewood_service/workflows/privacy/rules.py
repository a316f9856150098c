"""Find the private rules of a version: those whose firing reveals something about a record's private values."""

from collections.abc import Collection, Sequence

from rulewood.inference import Engine


def find_private_rule_ids(engine: Engine, private_fields: Collection[str]) -> frozenset[str]:
    """Return the ids of the rules that a record reaches only after a test of a private field.

    Failing such a test reveals as much as passing it, so this includes every rule after an override that has one.
    Whether a record fires a private rule therefore depends only on its other fields.
    """
    private_indices = {index for index, field in enumerate(engine.schema.fields) if field.name in private_fields}
    if private_indices.isdisjoint(engine.tree_model.used_field_indices):
        return frozenset()
    private_nodes: set[int] = set()
    for node, override in engine.tree_model.overrides.items():
        if private_nodes or any(condition.field_index in private_indices for condition in override.encoded_conditions):
            private_nodes.add(node)
    if private_nodes or engine.uses_blending:  # With blending, a rule on any branch can affect the reported one.
        private_nodes.update(range(len(engine.tree.parent)))
    else:
        private_nodes = _find_private_tree_nodes(engine, private_indices)
    return frozenset(rule_ref.id for node, rule_ref in engine.rule_refs.items() if node in private_nodes)


def list_masked_example_names(engines: Sequence[Engine], private_fields: Sequence[str]) -> Sequence[str]:
    """Return the names to mask in the example records of a comparison of `engines`.

    An example shows which rules a record fires, so if an engine has private rules, nothing may identify the record.
    """
    if not any(find_private_rule_ids(engine, private_fields) for engine in engines):
        return private_fields
    field_names = [field.name for engine in engines for field in engine.schema.fields]
    key_names = [name for engine in engines for name in engine.schema.key]
    return ["decision_id", *key_names, *field_names, *private_fields]


def _find_private_tree_nodes(engine: Engine, private_indices: set[int]) -> set[int]:
    """Return the descendants of the nodes whose split or surrogate split tests a field in `private_indices`."""
    tree = engine.tree
    split_nodes = {node for node, field_index in enumerate(tree.field.tolist()) if field_index in private_indices}
    split_nodes.update(node for node, split in tree.stand_ins.items() if split.field_index in private_indices)
    descendants: set[int] = set()
    for node, parent in enumerate(tree.parent.tolist()):  # A parent precedes its children.
        if parent in split_nodes or parent in descendants:
            descendants.add(node)
    return descendants
