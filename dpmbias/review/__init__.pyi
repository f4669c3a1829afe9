from ._merge_command import MergeCommand as MergeCommand
from ._merged_folder import EarlierMerge as EarlierMerge, earlier_merge as earlier_merge
from ._review import Review as Review
from ._server import ReviewServer as ReviewServer
from ._store import FixesStore as FixesStore
