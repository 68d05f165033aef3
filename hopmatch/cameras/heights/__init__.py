"""From two images with RPCs to heights on a map. It needs rasterio, and knows no files.

pair       what the cameras alone say: overlap, pixel size and parallax
survey     the scene's heights and pointing error, from tie points at a few sites
tile       one part of the map, in these steps:
  ties       sparse matches, which give its own heights and pointing error
  frame      both images resampled so that parallax runs along rows, and the way back to the ground
  dense      a disparity for every pixel that can be measured, with `refinement` and `texture`
  grid       their points, averaged into the map's cells
"""
