"""The sources that the methods paragraph cites, as text and as BibTeX."""

from typing import NamedTuple


class Reference(NamedTuple):
    #: BibTeX names, separated by " and ". The name "others" stands for et al.
    author: str
    year: int
    #: May be empty; the DOI then identifies the source.
    title: str
    #: The journal or the proceedings.
    venue: str = ""
    volume: str = ""
    pages: str = ""
    doi: str = ""
    entry_type: str = "article"

    def format_citation(self) -> str:
        """Format the author-year citation, with its parentheses."""
        names = [name.partition(",")[0].strip("{}") for name in self.author.split(" and ")]
        is_abbreviated = len(names) > 2 or "others" in names
        return f"({f'{names[0]} et al.' if is_abbreviated else ' and '.join(names)}, {self.year})"

    def format_text(self) -> str:
        """Format the entry of a reference list."""
        authors = self.author.replace(" and others", " et al.").replace(" and ", "; ").strip("{}")
        location = ", ".join(filter(None, [f"{self.venue} {self.volume}".strip(), self.pages]))
        parts = [f"{authors} ({self.year})", self.title, location, self.doi and f"doi:{self.doi}"]
        return ". ".join(filter(None, parts))

    def format_bibtex(self, key: str) -> str:
        venue_field = "booktitle" if self.entry_type == "inproceedings" else "journal"
        fields = {
            "author": self.author,
            "title": self.title and f"{{{self.title}}}",  # The braces preserve the capitals.
            venue_field: self.venue,
            "year": self.year,
            "volume": self.volume,
            "pages": self.pages.replace("–", "--"),
            "doi": self.doi,
            "note": "" if self.title else f"doi:{self.doi}",
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{self.entry_type}{{{key},\n{lines}}}\n"


_TBME = "IEEE Transactions on Biomedical Engineering"
# fmt: off
REFERENCES = {
    "altaheri2022": Reference(
        "Altaheri, H. and Muhammad, G. and Alsulaiman, M.", 2022,
        "Physics-informed attention temporal convolutional network for EEG-based motor imagery "
        "classification",
        "IEEE Transactions on Industrial Informatics", doi="10.1109/TII.2022.3197419",
    ),
    "ang2008": Reference(
        "Ang, K. K. and Chin, Z. Y. and Zhang, H. and Guan, C.", 2008,
        "Filter bank common spatial pattern (FBCSP) in brain-computer interface",
        "IEEE International Joint Conference on Neural Networks", "", "2390–2397",
        "10.1109/IJCNN.2008.4634130", "inproceedings",
    ),
    "barachant2012": Reference(
        "Barachant, A. and Bonnet, S. and Congedo, M. and Jutten, C.", 2012,
        "Multiclass brain-computer interface classification by Riemannian geometry",
        _TBME, "59", "920–928", "10.1109/TBME.2011.2172210",
    ),
    "blankertz2008": Reference(
        "Blankertz, B. and Tomioka, R. and Lemm, S. and Kawanabe, M. and Müller, K.-R.", 2008,
        "Optimizing spatial filters for robust EEG single-trial analysis",
        "IEEE Signal Processing Magazine", "25", "41–56", "10.1109/MSP.2008.4408441",
    ),
    "carrara2023": Reference(
        "Carrara, I. and Papadopoulo, T.", 2023,
        "Classification of BCI-EEG based on augmented covariance matrix",
        "arXiv:2302.04508", doi="10.48550/arXiv.2302.04508",
    ),
    "chen2018": Reference(
        "Chen, C. L. P. and Liu, Z.", 2018,
        "Broad learning system: an effective and efficient incremental learning system without "
        "the need for deep architecture",
        "IEEE Transactions on Neural Networks and Learning Systems", "29", "10–24",
        "10.1109/TNNLS.2017.2716952",
    ),
    "dornhege2004": Reference(
        "Dornhege, G. and Blankertz, B. and Curio, G. and Müller, K.-R.", 2004,
        "Boosting bit rates in non-invasive EEG single-trial classifications by feature "
        "combination and multi-class paradigms",
        _TBME, "51", "993–1002",
    ),
    "gramfort2013": Reference(
        "Gramfort, A. and Luessi, M. and Larson, E. and others", 2013,
        "MEG and EEG data analysis with MNE-Python",
        "Frontiers in Neuroscience", "7", "267", "10.3389/fnins.2013.00267",
    ),
    "he2020": Reference(
        "He, H. and Wu, D.", 2020,
        "Transfer learning for brain-computer interfaces: a Euclidean space data alignment "
        "approach",
        _TBME, "67", "399–410", "10.1109/TBME.2019.2913914",
    ),
    "holm1979": Reference(
        "Holm, S.", 1979, "A simple sequentially rejective multiple test procedure",
        "Scandinavian Journal of Statistics", "6", "65–70",
    ),
    "huang2006": Reference(
        "Huang, G.-B. and Zhu, Q.-Y. and Siew, C.-K.", 2006,
        "Extreme learning machine: theory and applications",
        "Neurocomputing", "70", "489–501", "10.1016/j.neucom.2005.12.126",
    ),
    "lawhern2018": Reference(
        "Lawhern, V. J. and Solon, A. J. and Waytowich, N. R. and others", 2018,
        "EEGNet: a compact convolutional neural network for EEG-based brain-computer interfaces",
        "Journal of Neural Engineering", "15", "056013",
    ),
    "li2015": Reference(
        "Li and Liu and Wang", 2015, "",
        doi="10.3969/J.ISSN.1672-7983.2015.02.008", entry_type="misc",
    ),
    "pedregosa2011": Reference(
        "Pedregosa, F. and Varoquaux, G. and Gramfort, A. and others", 2011,
        "Scikit-learn: machine learning in Python",
        "Journal of Machine Learning Research", "12", "2825–2830",
    ),
    "pfurtscheller1999": Reference(
        "Pfurtscheller, G. and Lopes da Silva, F. H.", 1999,
        "Event-related EEG/MEG synchronization and desynchronization: basic principles",
        "Clinical Neurophysiology", "110", "1842–1857", "10.1016/S1388-2457(99)00141-8",
    ),
    "schalk2004": Reference(
        "Schalk, G. and McFarland, D. J. and Hinterberger, T. and others", 2004,
        "BCI2000: a general-purpose brain-computer interface (BCI) system",
        _TBME, "51", "1034–1043",
    ),
    "schirrmeister2017": Reference(
        "Schirrmeister, R. T. and Springenberg, J. T. and Fiederer, L. D. J. and others", 2017,
        "Deep learning with convolutional neural networks for EEG decoding and visualization",
        "Human Brain Mapping", "38", "5391–5420", "10.1002/hbm.23730",
    ),
    "wang2019": Reference(
        "Wang and Cao and Liu", 2019, "", "Applied Mathematics and Mechanics", "40",
        doi="10.21656/1000-0887.400240", entry_type="misc",
    ),
    "wolpaw2002": Reference(
        "Wolpaw, J. R. and Birbaumer, N. and McFarland, D. J. and others", 2002,
        "Brain-computer interfaces for communication and control",
        "Clinical Neurophysiology", "113", "767–791", "10.1016/S1388-2457(02)00057-3",
    ),
    "zheng2019": Reference(
        "Zheng and Chen", 2019, "Least p-norm based broad learning system",
        "Pattern Recognition and Artificial Intelligence", "32",
        doi="10.16451/j.cnki.issn1003-6059.201901007",
    ),
}
# fmt: on


def format_citation(key: str) -> str:
    """Format the author-year citation of the reference ``key``."""
    return REFERENCES[key].format_citation()


def find_references(text: str) -> dict[str, Reference]:
    """Find the references that ``text`` cites."""
    return {key: entry for key, entry in REFERENCES.items() if entry.format_citation() in text}
