from ._cache import CacheUsage as CacheUsage, cache_usage as cache_usage
from ._cache import cached_vector as cached_vector, clear_cache as clear_cache, digest as digest
from ._cache import cache_limit as cache_limit
from ._hog.hog import FEATURES as FEATURES, hog as hog, hog_of_planes as hog_of_planes
from ._hog.hog import mirror_hog as mirror_hog
from ._hog.planes import PlanarImage as PlanarImage
from ._hog.pyramid import MAX_INTERVAL as MAX_INTERVAL, layout as layout
from ._hog.pyramid import build_pyramid as build_pyramid, hog_pyramid as hog_pyramid
from ._keypoints.keypoints import gradient_harmonics as gradient_harmonics
from ._keypoints.keypoints import nearest_in_tree as nearest_in_tree
from ._keypoints.keypoints import strongest_blobs as strongest_blobs
from ._networks.network import MapFunction as MapFunction, NETWORK_NAMES as NETWORK_NAMES
from ._networks.network import Network as Network, names_network as names_network
from ._networks.projection import Projection as Projection, resampled_box as resampled_box
from ._networks.projection import resampled_pyramid as resampled_pyramid
from ._networks.stored_maps import ByteMap as ByteMap, byte_map as byte_map, map_key as map_key
from ._networks.stored_maps import stored_bytes as stored_bytes
from ._pyramid import COMPONENT as COMPONENT, CORNER as CORNER, LEVEL as LEVEL, MIRRORED as MIRRORED
from ._pyramid import Layout as Layout, Pyramid as Pyramid, coarsest_levels as coarsest_levels
from ._pyramid import levels_per_octave as levels_per_octave, unpadded as unpadded
from ._record_cache import RecordCache as RecordCache
from ._scoring.byte_windows import BYTE_SCALE as BYTE_SCALE, START as START
from ._scoring.byte_windows import compact as compact, cut_from_pyramid as cut_from_pyramid
from ._scoring.byte_windows import cut_windows as cut_windows, score_windows as score_windows
from ._scoring.byte_windows import SIGNED_BYTE_SCALE as SIGNED_BYTE_SCALE
from ._scoring.byte_windows import whole_windows as whole_windows
from ._scoring.byte_windows import window_products as window_products, window_sums as window_sums
from ._scoring.cascade import Shortlist as Shortlist, Star as Star
from ._scoring.filter_bank import FilterBank as FilterBank, Hits as Hits
from ._sift.bag_of_words import BagOfWords as BagOfWords, DESCRIPTOR_LENGTH as DESCRIPTOR_LENGTH
from ._sift.bag_of_words import SiftSettings as SiftSettings
from ._sift.bag_of_words import sample_descriptors as sample_descriptors
from ._sift.dense_sift import DenseSift as DenseSift, dense_sift as dense_sift
from ._sift.llc import Codes as Codes, llc_codes as llc_codes
from ._sift.pooling import pool_pyramid as pool_pyramid, split_levels as split_levels
from ._sift.pooling import unit_length as unit_length
from ._sift.vocabulary import learn_vocabulary as learn_vocabulary
from ._simd import vector_path as vector_path, vector_paths as vector_paths
