"""Types for Triggerfish plugins."""

from .plugin import PluginError, PluginResult, PluginSdk

__all__ = ["PluginError", "PluginResult", "PluginSdk"]
