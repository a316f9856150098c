"""Export a scikit-learn tree as the ONNX model that onnx_server.py serves."""

import numpy as np
from onnx import TensorProto, helper


def _build_tree_operator(classifier):
    """Return an ONNX tree ensemble that consists of the classifier's one tree."""
    tree = classifier.tree_
    leaf_mask = tree.children_left < 0
    leaf_class_pairs = [
        (leaf, class_index)
        for leaf in np.flatnonzero(leaf_mask).tolist()
        for class_index in range(len(classifier.classes_))
    ]
    return helper.make_node(
        "TreeEnsembleClassifier",
        ["x"],
        ["label", "scores"],
        domain="ai.onnx.ml",
        classlabels_strings=list(classifier.classes_),
        nodes_treeids=[0] * tree.node_count,
        nodes_nodeids=list(range(tree.node_count)),
        nodes_featureids=tree.feature.clip(0).tolist(),
        nodes_values=tree.threshold.tolist(),
        nodes_modes=["LEAF" if is_leaf else "BRANCH_LEQ" for is_leaf in leaf_mask],
        nodes_truenodeids=tree.children_left.clip(0).tolist(),
        nodes_falsenodeids=tree.children_right.clip(0).tolist(),
        class_treeids=[0] * len(leaf_class_pairs),
        class_nodeids=[leaf for leaf, _ in leaf_class_pairs],
        class_ids=[class_index for _, class_index in leaf_class_pairs],
        class_weights=[float(tree.value[leaf, 0, class_index]) for leaf, class_index in leaf_class_pairs],
    )


def export_classifier(classifier, output_path):
    """Write a fitted `DecisionTreeClassifier` to `output_path`, with its field names in the metadata key `fields`."""
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, classifier.tree_.n_features])]
    outputs = [helper.make_tensor_value_info("label", TensorProto.STRING, [None])]
    graph = helper.make_graph([_build_tree_operator(classifier)], "tree", inputs, outputs)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    helper.set_model_props(model, {"fields": ",".join(classifier.feature_names_in_)})
    output_path.write_bytes(model.SerializeToString())
