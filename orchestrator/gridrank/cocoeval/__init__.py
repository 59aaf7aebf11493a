"""One COCO evaluation at a time, outside any grid, and means over the documents it writes."""
