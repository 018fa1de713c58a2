"""WGSL emitters: a specification in, source out. Nothing here touches a device."""
