"""The dashboard: one HTML file that opens offline, with the network and an exact pricer inside.

`selection` reads what fits in the page, `content` and `smiles` turn that into its data, and
`document` puts the page together from template.html, style.css and the modules in js/.
"""

from vol_assets.report.dashboard.document import DASHBOARD_FILE, Written, write_dashboard
from vol_assets.report.dashboard.selection import Limits

__all__ = ["DASHBOARD_FILE", "Limits", "Written", "write_dashboard"]
