Ashburner and Friston, 2005: Ashburner J, Friston KJ (2005). Unified segmentation. NeuroImage 26, 839-851.
Avants et al., 2008: "Avants BB, Epstein CL, Grossman M, Gee JC (2008). Symmetric diffeomorphic image registration with cross-correlation: evaluating automated labeling of elderly and neurodegenerative brain. Medical Image Analysis 12, 26-41."
Belkin and Niyogi, 2001: Belkin M, Niyogi P (2001). Laplacian eigenmaps and spectral techniques for embedding and clustering. Advances in Neural Information Processing Systems 14, 585-591.
Benjamini and Hochberg, 1995: "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, 289-300."
Davis et al., 2007: Davis JV, Kulis B, Jain P, Sra S, Dhillon IS (2007). Information-theoretic metric learning. International Conference on Machine Learning, 209-216.
Feng et al., 2013: Feng J, Tang X, Tang M, Priebe C, Miller M (2013). Metric space structures for computational anatomy. Machine Learning in Medical Imaging.
Fonov et al., 2011: Fonov V, Evans AC, Botteron K, Almli CR, McKinstry RC, Collins DL (2011). Unbiased average age-appropriate atlases for pediatric studies. NeuroImage 54, 313-327.
Freedman and Lane, 1983: Freedman D, Lane D (1983). A nonstochastic interpretation of reported significance levels. Journal of Business and Economic Statistics 1, 292-298.
Goldberger et al., 2004: Goldberger J, Roweis S, Hinton G, Salakhutdinov R (2004). Neighbourhood components analysis. Advances in Neural Information Processing Systems 17.
Gorgolewski et al., 2011: "Gorgolewski K, Burns CD, Madison C, Clark D, Halchenko YO, Waskom ML, Ghosh SS (2011). Nipype: a flexible, lightweight and extensible neuroimaging data processing framework in Python. Frontiers in Neuroinformatics 5, 13."
Johnson et al., 2007: Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in microarray expression data using empirical Bayes methods. Biostatistics 8, 118-127.
Manera et al., 2020: Manera AL, Dadar M, Fonov V, Collins DL (2020). CerebrA, registration and manual label correction of Mindboggle-101 atlas for MNI-ICBM152 template. Scientific Data 7, 237.
Nadeau and Bengio, 2003: Nadeau C, Bengio Y (2003). Inference for the generalization error. Machine Learning 52, 239-281.
Nichols and Holmes, 2002: "Nichols TE, Holmes AP (2002). Nonparametric permutation tests for functional neuroimaging: a primer with examples. Human Brain Mapping 15, 1-25."
Platt, 1999: Platt JC (1999). Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods. Advances in Large Margin Classifiers, 61-74.
Reuter et al., 2012: Reuter M, Schmansky NJ, Rosas HD, Fischl B (2012). Within-subject template estimation for unbiased longitudinal image analysis. NeuroImage 61, 1402-1418.
Santago and Gage, 1993: Santago P, Gage HD (1993). Quantification of MR brain images by mixture density and partial volume modeling. IEEE Transactions on Medical Imaging 12, 566-574.
Shi et al., 2015: Shi B, Chen Y, Hobbs K, Smith CD, Liu J (2015). Nonlinear metric learning for Alzheimer's disease diagnosis with integration of longitudinal neuroimaging features. British Machine Vision Conference.
Smith and Nichols, 2009: "Smith SM, Nichols TE (2009). Threshold-free cluster enhancement: addressing problems of smoothing, threshold dependence and localisation in cluster inference. NeuroImage 44, 83-98."
Tenenbaum et al., 2000: Tenenbaum JB, de Silva V, Langford JC (2000). A global geometric framework for nonlinear dimensionality reduction. Science 290, 2319-2323.
Vaillant and Glaunès, 2005: Vaillant M, Glaunès J (2005). Surface matching via currents. Information Processing in Medical Imaging, 381-392.
Vaillant et al., 2004: Vaillant M, Miller MI, Younes L, Trouvé A (2004). Statistics on diffeomorphisms via tangent space representations. NeuroImage 23, S161-S169.
Wang et al., 2012: Wang J, Kalousis A, Woznica A (2012). Parametric local metric learning for nearest neighbor classification. Advances in Neural Information Processing Systems 25, 1601-1609.
Weinberger and Saul, 2009: Weinberger KQ, Saul LK (2009). Distance metric learning for large margin nearest neighbor classification. Journal of Machine Learning Research 10, 207-244.
Winkler et al., 2014: Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation inference for the general linear model. NeuroImage 92, 381-397.
Xing et al., 2002: Xing EP, Ng AY, Jordan MI, Russell S (2002). Distance metric learning with application to clustering with side-information. Advances in Neural Information Processing Systems 15, 521-528.
