"""The peer of whole commands, which uses pandas and scikit-learn. A SOURCE is a CSV file or a database URL.

python pandas_peer.py train SOURCE MODEL_PATH
python pandas_peer.py score SOURCE MODEL_PATH OUTPUT_PATH
python pandas_peer.py import SOURCE DATABASE_PATH
"""

import pickle
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
lazy from sklearn.tree import DecisionTreeClassifier

# A text column with more distinct values than this in its first rows is free text, and is not a feature.
_MAX_CATEGORY_COUNT = 250
_SAMPLE_ROW_COUNT = 10_000


def fit_sklearn_tree(features, labels):
    """Return a tree fitted with the settings that are closest to C4.5's."""
    classifier = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, categorical_features="from_dtype")
    return classifier.fit(features, labels)


def convert_text_to_categories(frame):
    """Return `frame` with a categorical dtype for every non-numeric column."""
    text_columns = frame.select_dtypes(exclude="number").columns
    return frame.astype(dict.fromkeys(text_columns, "category"))


def read_source(source, dtypes=None):
    """Return the table `rows` or a CSV file as a frame. With `dtypes`, only those columns are read."""
    if "://" not in source:
        options = {"sep": ";", "decimal": ","} if "semicolon" in Path(source).name else {}
        categorical_dtypes = {name: dtype for name, dtype in (dtypes or {}).items() if dtype == "category"}
        return pd.read_csv(source, usecols=dtypes and list(dtypes), dtype=categorical_dtypes, **options)
    query = f"SELECT {', '.join(dtypes or '*')} FROM rows"
    if source.startswith("sqlite"):
        with closing(sqlite3.connect(source.removeprefix("sqlite:///"))) as connection:
            return pd.read_sql(query, connection, dtype=dtypes)
    return pd.read_sql(query, source.replace("postgresql://", "postgresql+psycopg://"), dtype=dtypes)


def train_model(source, model_path):
    frame = read_source(source)
    distinct_counts = frame.head(_SAMPLE_ROW_COUNT).select_dtypes(exclude="number").nunique()
    features = convert_text_to_categories(
        frame.drop(columns=distinct_counts.index[distinct_counts > _MAX_CATEGORY_COUNT])
    )
    labels = features.pop("class")
    Path(model_path).write_bytes(pickle.dumps((fit_sklearn_tree(features, labels), features.dtypes.to_dict())))


def score_source(source, model_path, output_path):
    classifier, dtypes = pickle.loads(Path(model_path).read_bytes())
    features = read_source(source, dtypes)
    leaves = classifier.apply(features)
    probabilities = classifier.tree_.value[:, 0]
    scores = {
        "decision": classifier.classes_[probabilities.argmax(axis=1)][leaves],
        "confidence": probabilities.max(axis=1)[leaves],
        "rule_id": leaves,
    }
    pd.DataFrame(scores).to_csv(output_path, index_label="row")


def import_file(source, database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        read_source(source).to_sql("rows", connection, index=False, if_exists="replace", chunksize=50_000)


if __name__ == "__main__":
    {"train": train_model, "score": score_source, "import": import_file}[sys.argv[1]](*sys.argv[2:])
