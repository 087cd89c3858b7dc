# What each column of the quality table means, as its pages explain it.
quality: One mark for the scan, from its noise, blur, shading, contrast, fit and coverage. Higher is better. It ranks scans within a study, and has no pass mark.
template_fit: Correlation with the template inside the skull, after the warp. About 0.7 is usual. A low one suggests a failed alignment, or unusual anatomy.
noise_pct: The noise, as a share of white matter's brightness. Lower is better.
blur_mm: 'Width of the cortex''s edge: about 3.5 in a sharp 1 mm scan. Motion, large voxels and thick slices widen it.'
contrast_pct: How much darker grey matter is than white. T1 scans give 10 to 50; with less, the two are harder to tell apart.
shading_pct: 'How unevenly bright the scan was: the SD of the bias field that was removed. Lower is better.'
coverage: The share of the brain that is in view, and not cut away by a mask or by defacing. It should be 1.
tiv_ml: The volume inside the skull. An extreme one may mean a wrong outline or voxel size.
gm_ml: All grey matter. It follows head size and age, so check an extreme one against the outlines.
hippocampus_left_ml: Its volume at baseline. Disease shrinks it, so check an extreme one against the outlines.
hippocampus_right_ml: Its volume at baseline. Disease shrinks it, so check an extreme one against the outlines.
followup_quality: The same mark as the baseline's quality, for the follow-up scan.
pair_unexplained_pct: What still differs between the two visits after registration, beyond their noise. Rescans give about 1.2, and motion raises it.
brain_change_pct_per_year: Yearly change of the brain's volume, from baseline to follow-up. Below 0 is loss; a large gain suggests an artefact.
hippocampus_change_pct_per_year: Yearly change of both hippocampi, from baseline to follow-up. Below 0 is loss; a short interval magnifies the error.
