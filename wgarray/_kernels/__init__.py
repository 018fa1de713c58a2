"""The kernel library: the steps that primitives lower to. Nothing here touches a device."""
