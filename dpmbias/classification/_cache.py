"""The cache of features on disk, under the names that users know it by."""

from dpmbias.features import CacheUsage, cache_usage, clear_cache

__all__ = ["CacheUsage", "cache_usage", "clear_cache"]
