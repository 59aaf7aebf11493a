"""What the families that predict a text have in common."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridrank.readers import limits
from gridrank.readers.arrays import composed
from gridrank.tasks.family import RowError
from gridrank.tasks.table import TableFamily
from gridrank_kernels import Indices


class TextFamily(TableFamily):
    schema = pa.schema({"text": pa.string()})

    def check(self, samples: Indices, table: pa.Table) -> None:
        lengths = np.asarray(pc.utf8_length(table["text"]))
        if len(rows := np.flatnonzero(lengths > limits.TEXT_CHARACTERS)):
            raise RowError(
                f"text has {lengths[rows[0]]:,} characters, and the limit is "
                f"{limits.TEXT_CHARACTERS:,}. Cap the length of what the model generates.",
                rows,
            )

    @staticmethod
    def texts(predictions: pa.Table) -> list[str]:
        """The predicted texts, with accents written as the ground truth's are."""
        return list(composed(predictions["text"]).to_pylist())
