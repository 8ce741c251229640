"""Memory systems to compare, and what a new one must offer. docs/evaluation.md has a complete example."""

from omnimem_eval.systems.base import History, NotRunError, Reader, Retriever, text_of

__all__ = ["History", "NotRunError", "Reader", "Retriever", "text_of"]
