"""Speaks the protocol, and decides when a document is analysed.

An edit after a pause is analysed at once. Edits that follow one another closely are analysed
together, when they stop or when a request needs the result.
"""

import gc
import math
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from lsprotocol import types as lsp
from pygls.io_ import StdoutWriter, run
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.uris import to_fs_path

from iga_deps import __version__
from iga_deps.errors import IgaDepsError
from iga_deps.server import actions, diagnostics, navigation
from iga_deps.server.analysis import Analysis, Settings
from iga_deps.server.document import Document
from iga_deps.server.inbox import Inbox

PAUSE_SECONDS = 0.2
_GLANCE_SECONDS = 0.0003  # enough to notice that more edits are already on their way
_OBJECTS_PER_COLLECTION = 200_000  # an analysis makes many objects, and no cycles


class _Open:
    """A document and its analysis, which is None while the text has errors."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.analysis: Analysis | None = None
        self.due_at: float | None = 0  # None while the analysis is up to date
        self.edited_at = -math.inf


class _Protocol(LanguageServerProtocol):
    @lsp_method(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: lsp.DidChangeTextDocumentParams) -> None:
        # pygls would keep a second copy of the text, and rebuild all of it for each key.
        assert isinstance(self._server, Session)
        self._server.changed(params)


class Session(LanguageServer):
    def __init__(self, settings: Settings) -> None:
        super().__init__("iga-deps", __version__, protocol_cls=_Protocol)
        self.settings = settings
        self.files: dict[str, _Open] = {}
        self.is_shut_down = False
        self.owes_hints = False

    def opened(self, item: lsp.TextDocumentItem) -> None:
        encoding = self.workspace.position_encoding or "utf-16"
        path = to_fs_path(item.uri) or item.uri
        self.files[item.uri] = _Open(Document(item, path, getattr(encoding, "value", encoding)))

    def changed(self, params: lsp.DidChangeTextDocumentParams) -> None:
        file = self.files.get(params.text_document.uri)
        if file is None:
            return
        for change in params.content_changes:
            file.document.change(change)
        file.document.version = params.text_document.version
        now = time.monotonic()
        is_typing = now - file.edited_at < PAUSE_SECONDS
        file.edited_at, file.due_at = now, now + (PAUSE_SECONDS if is_typing else _GLANCE_SECONDS)

    def closed(self, uri: str) -> None:
        self.files.pop(uri, None)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))

    def work(self) -> float | None:
        """Analyses one document if that is due. Gives the seconds until it may have more to do."""
        due = [(file.due_at, uri) for uri, file in self.files.items() if file.due_at is not None]
        if not due:
            return None
        due_at, uri = min(due)
        if due_at <= time.monotonic():
            self.analysis(uri)
            if self.owes_hints:
                self.owes_hints = False
                self.workspace_inlay_hint_refresh(None)
        return max(due_at - time.monotonic(), 0)

    def analysis(self, uri: str) -> Analysis | None:
        """Of the text as it is now."""
        file = self.files.get(uri)
        if file is not None and file.due_at is not None:
            file.analysis = file.due_at = None
            found = self._analyse(file)
            version = file.document.version
            self.text_document_publish_diagnostics(
                lsp.PublishDiagnosticsParams(uri, found, version)
            )
        return None if file is None else file.analysis

    def _analyse(self, file: _Open) -> list[lsp.Diagnostic]:
        document = file.document
        try:
            self.settings.refresh()
            if self.settings.excludes(document.path):
                return []
            file.analysis = Analysis(document, self.settings)
            return diagnostics.of_analysis(file.analysis)
        except IgaDepsError as error:
            return diagnostics.of_error(document, error)
        except Exception as error:  # a fault of ours must not end the session for other files
            return diagnostics.of_error(document, IgaDepsError(f"iga-deps has failed: {error!r}"))

    def is_typing(self, uri: str) -> bool:
        """Editors ask for hints and actions after every key, which would undo the waiting."""
        file = self.files.get(uri)
        return file is not None and (file.due_at or 0) > time.monotonic() + _GLANCE_SECONDS

    def capability(self, path: str) -> Any:
        """None if the editor has left out any part of the path."""
        found: Any = self.client_capabilities
        for name in path.split("."):
            found = getattr(found, name, None)
        return found


def serve(settings: Settings) -> int:
    """Returns the status that the protocol prescribes."""
    session = Session(settings)
    _follow_documents(session)
    _answer_questions(session)
    _offer_actions(session)
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    session.protocol.set_writer(StdoutWriter(sys.stdout.buffer))
    with suppress(SystemExit):  # by which pygls answers `exit`
        run(threading.Event(), Inbox(session.work), session.protocol)
    return 0 if session.is_shut_down else 1


def _follow_documents(session: Session) -> None:
    @session.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        session.opened(params.text_document)

    @session.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        session.closed(params.text_document.uri)

    @session.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    @session.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def saved(_: lsp.DidSaveTextDocumentParams | lsp.DidChangeWatchedFilesParams) -> None:
        """The file on disk may be a configuration, or be included by any other."""
        for file in session.files.values():
            file.due_at = time.monotonic() + PAUSE_SECONDS

    @session.feature(lsp.SHUTDOWN)
    def shut_down(_: None) -> None:
        session.is_shut_down = True


def _answer_questions(session: Session) -> None:
    @session.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        analysis = session.analysis(params.text_document.uri)
        return navigation.hover(analysis, params.position) if analysis else None

    @session.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    def definition(params: lsp.DefinitionParams) -> list[lsp.Location]:
        uri = params.text_document.uri
        if analysis := session.analysis(uri):
            return navigation.definitions(analysis, params.position)
        file = session.files.get(uri)
        return navigation.labels(file.document, params.position) if file else []

    @session.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
    def inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
        uri = params.text_document.uri
        if session.is_typing(uri) and session.capability("workspace.inlay_hint.refresh_support"):
            session.owes_hints = True
            return []
        analysis = session.analysis(uri)
        return navigation.inlay_hints(analysis, params.range) if analysis else []


def _offer_actions(session: Session) -> None:
    options = lsp.CodeActionOptions(actions.KINDS, resolve_provider=True)

    @session.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, options)
    def offer(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        uri = params.text_document.uri
        is_unasked = params.context.trigger_kind == lsp.CodeActionTriggerKind.Automatic
        if is_unasked and not params.context.only and session.is_typing(uri):
            return []
        analysis = session.analysis(uri)
        resolved = session.capability("text_document.code_action.resolve_support.properties")
        return actions.actions(analysis, params, "edit" in (resolved or ())) if analysis else []

    @session.feature(lsp.CODE_ACTION_RESOLVE)
    def resolve(action: lsp.CodeAction) -> lsp.CodeAction:
        analysis = session.analysis(str(action.data))
        try:
            return actions.resolved(analysis, action) if analysis else action
        except IgaDepsError as error:
            session.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, str(error)))
            return action
