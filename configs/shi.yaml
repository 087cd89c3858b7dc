# The whole experiment of Shi et al.: Tables 1 to 3, with the paper's optimistic protocol beside nested validation.
features:
  regions: false
  maps:
    modulated: false
    smoothing_fwhm_mm: 0
  confounds:  # The paper removes none. The covariates are still scored alone.
    remove: false
classify:
  classifiers: [knn, rbf-svm, nca, itml, lmnn, mm-lmnn, plml, mmc, ml-tps, voxel-svm, region-svm, patch-svm]
  mltps_scaling: standard
  voters: 0
  wrapper:
    criterion: 1-nn
    candidates_per_subject: null
    margin_weight: 0.001
    patience: 0
    min_patches: 1
    max_patches: 50
validation:
  also_published: true
