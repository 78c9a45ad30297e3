// The two operands of a product, for templates to loop over. A line is a row of a or a column of b, and `axis` counts
// lines. A vector has `lanes` elements, which lie along K or else across neighbouring lines.
//% set a = {"name": "a", "axis": 0, "loader": A_LOADER, "along_k": A_ALONG_K, "formula": a_formula, "lanes": a_formula.lanes}
//% set b = {"name": "b", "axis": 1, "loader": B_LOADER, "along_k": B_ALONG_K, "formula": b_formula, "lanes": 32 if B_LOADER == "blocks" else b_formula.lanes}
