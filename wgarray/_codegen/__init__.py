"""The code generator, which turns traced Python into WGSL. Nothing here touches a device."""
