"""The functions behind the layers and the losses, with a file for each family."""
