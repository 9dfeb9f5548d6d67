"""The FastForwardRegistration form."""

from typing import Any

import qt
import slicer

from organmotion.slicer_bridge.form import Form


def _fill(table: Any, rows: list[list[Any]]) -> None:
    """Each cell knows its row's first place, since the user may sort them."""
    table.sortingEnabled, table.visible = False, bool(rows)
    table.rowCount = 0
    table.rowCount = len(rows)
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            item = qt.QTableWidgetItem()
            item.setData(qt.Qt.DisplayRole, value)
            item.setData(qt.Qt.UserRole, number)
            table.setItem(number, column, item)
    table.sortingEnabled = True


class FastForwardRegistrationWidget(Form):
    """The Qt form, bound to its presenter."""

    def make_presenter(self) -> Any:
        from FastForwardRegistrationLib.presenter import RegistrationPresenter
        from FastForwardRegistrationLib.results import KIND
        from organmotion.slicer_bridge.scene.record import KIND_ATTRIBUTE

        self.ui.result.addAttribute("vtkMRMLScriptedModuleNode", KIND_ATTRIBUTE, KIND)
        return RegistrationPresenter(slicer.mrmlScene)

    def connect_rest(self) -> None:
        self._tabled: Any = False
        self.on_click("reportButton", lambda: self.open_page(self.presenter.record.text("report")))
        self.on_click("guideButton", self.presenter.guides.begin)
        self.ui.errorsTable.connect("cellClicked(int,int)", self._jump)

    def _jump(self, row: int, column: int) -> None:
        self.presenter.jump(self.ui.errorsTable.item(row, column).data(qt.Qt.UserRole))

    def update_rest(self) -> None:
        presenter, ui, record = self.presenter, self.ui, self.presenter.record
        ui.output_transform.enabled = ui.make_transform.checked
        ui.output_warped.enabled = ui.make_warped.checked
        ui.summaryLabel.text, ui.blend.enabled = presenter.summary(), record is not None
        ui.guideLabel.text = presenter.guides.hint()
        ui.show_error.enabled = record is not None and record.get("error map") is not None
        ui.reportButton.enabled = record is not None and record.get("report") is not None
        if self._tabled is not presenter.settings["result"]:
            self._tabled = presenter.settings["result"]
            _fill(ui.errorsTable, presenter.rows("errors"))
            _fill(ui.diceTable, presenter.rows("dice"))
