from ._classes import class_counts as class_counts, shared_classes as shared_classes
from ._duplicates import find_duplicates as find_duplicates, remember as remember
