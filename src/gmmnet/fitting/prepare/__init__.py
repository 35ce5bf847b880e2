"""What a fit learns of the columns before it fits anything: levels, warps, wild cells and units."""
